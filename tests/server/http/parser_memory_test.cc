#include "server/http/parser_memory.h"

#include <future>

#include "tests/support.h"

namespace laneway::http {
namespace {

constexpr std::uint64_t kMiB = 1U << 20U;

class ChargedClient final : public Responder {
 public:
  void Send(HttpResponse /*response*/) override {}
  void SendPart(HttpResponse /*part*/, bool /*last*/, std::shared_ptr<void> /*held*/) override {}
  void OnClientGone(std::function<void()> /*notify*/) override {}
  std::shared_ptr<void> Charge(std::uint64_t bytes) override {
    charged += bytes;
    return nullptr;
  }

  std::atomic<std::uint64_t> charged = 0;
};

TEST(ParserMemory, WhileTheShareIsTakenALargeTextWaitsAndAnImageDoesNot) {
  const Config config{.max_message = 64 * kMiB, .lanes = {{}, {}}};
  ParserMemory memory(config);
  ChargedClient client;
  std::shared_ptr<void> heavy = test::Must(memory.Reserve(64 * kMiB, client));
  std::future<bool> large =
      std::async(std::launch::async, [&] { return memory.Reserve(9 * kMiB, client).ok(); });
  EXPECT_TRUE(memory.Reserve(3 * kMiB, client).ok());
  EXPECT_EQ(client.charged, 8 * (64 + 3) * kMiB);
  heavy.reset();
  EXPECT_TRUE(large.get());
  EXPECT_EQ(client.charged, 8 * (64 + 3 + 9) * kMiB);
}

}  // namespace
}  // namespace laneway::http

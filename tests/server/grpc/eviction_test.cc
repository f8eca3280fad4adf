#include "server/net/eviction.h"

#include <algorithm>
#include <vector>

#include "tests/support.h"

namespace laneway {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::uint64_t kMebibyte = std::uint64_t{1} << 20U;

class SheddingTest : public testing::Test {
 protected:
  std::vector<int> Closed(std::vector<ConnectionUsage> open, std::uint64_t held) {
    std::vector<int> fds;
    for (const ConnectionUsage& each : eviction_.Choose(std::move(open), {held, moved_, now_})) {
      fds.push_back(each.fd);
    }
    return fds;
  }
  void Pass(Duration time, std::uint64_t bytes = 0) {
    now_ += time;
    moved_ += bytes;
  }

 private:
  Eviction eviction_{1024 * kMebibyte, 64 * kMebibyte};
  TimePoint now_;
  std::uint64_t moved_ = 0;
};

TEST_F(SheddingTest, ClosesTheLargestAndNoMoreThanItMust) {
  const std::vector<ConnectionUsage> open = {{1, 200 * kMebibyte}, {2, 300 * kMebibyte}, {3, 2000}};
  EXPECT_THAT(Closed(open, 768 * kMebibyte), IsEmpty());
  EXPECT_THAT(Closed(open, 800 * kMebibyte), ElementsAre(2));
  Pass(milliseconds(100));
  EXPECT_THAT(Closed({open[0], open[2]}, 800 * kMebibyte), IsEmpty());
  Pass(milliseconds(200));
  EXPECT_THAT(Closed({open[0], open[2]}, 800 * kMebibyte), ElementsAre(1));
}

TEST_F(SheddingTest, SparesABystanderWhileAFloodOfCallsIsFreed) {
  const ConnectionUsage bystander{2, 2000};
  EXPECT_THAT(Closed({{1, 4 * kMebibyte}, bystander}, 900 * kMebibyte), ElementsAre(1));
  Pass(milliseconds(1000));
  EXPECT_THAT(Closed({bystander}, 1100 * kMebibyte), IsEmpty());
  EXPECT_THAT(Closed({bystander, {3, kMebibyte}}, 900 * kMebibyte), ElementsAre(3));
  Pass(milliseconds(5000), kMebibyte);
  EXPECT_THAT(Closed({bystander}, 900 * kMebibyte), IsEmpty());
  EXPECT_THAT(Closed({bystander}, 1100 * kMebibyte), ElementsAre(2));
}

TEST_F(SheddingTest, SparesABystanderForAsLongAsTooLittleArrivesToBeTheCause) {
  const ConnectionUsage bystander{2, 2000};
  EXPECT_THAT(Closed({{1, 4 * kMebibyte}, bystander}, 900 * kMebibyte), ElementsAre(1));
  Pass(milliseconds(60'000), 100'000);
  EXPECT_THAT(Closed({bystander}, 1100 * kMebibyte), IsEmpty());
  Pass(milliseconds(10), 200'000);
  EXPECT_THAT(Closed({bystander}, 1100 * kMebibyte), ElementsAre(2));
}

TEST_F(SheddingTest, ALastingCrowdStaysWithinTheBoundAndFinishesUploads) {
  constexpr std::uint64_t kStep = kMebibyte / 4;
  std::vector<ConnectionUsage> crowd(200);
  for (int fd = 0; ConnectionUsage & each : crowd) each.fd = fd++;
  std::uint64_t peak = 0;
  int finished = 0;
  for (int round = 0; round < 2000; ++round) {
    std::uint64_t held = 0;
    for (ConnectionUsage& each : crowd) {
      each.bytes = (each.bytes + kStep) % (64 * kMebibyte);
      finished += each.bytes == 0 ? 1 : 0;
      held += each.bytes;
    }
    peak = std::max(peak, held);
    Pass(milliseconds(1), kStep * crowd.size());
    for (const int fd : Closed(crowd, held)) crowd.at(static_cast<std::size_t>(fd)).bytes = 0;
  }
  EXPECT_LE(peak, 1024 * kMebibyte);
  EXPECT_GE(finished, 20);
}

}  // namespace
}  // namespace laneway

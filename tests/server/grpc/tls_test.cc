#include "server/net/tls.h"

#include "tests/support.h"

namespace laneway::test {
namespace {

TEST(PlaintextWarning, IsForAnAddressOffLoopbackWithoutTls) {
  const auto warns = [](const char* host, std::optional<TlsConfig> tls = std::nullopt) {
    return PlaintextWarning({.listen = {host, 8001}, .service = {.tls = std::move(tls)}})
        .has_value();
  };
  for (const char* host : {"127.0.0.1", "127.1.2.3", "[::1]", "localhost"}) {
    EXPECT_FALSE(warns(host)) << host;
  }
  for (const char* host : {"0.0.0.0", "[::]", "10.0.0.1", "127.example.test"}) {
    EXPECT_TRUE(warns(host)) << host;
    EXPECT_FALSE(warns(host, TlsConfig())) << host;
  }
}

}  // namespace
}  // namespace laneway::test

// The keys for workers, versions and stopping.

#include "tests/server/config/fixture.h"

namespace laneway::test {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::IsEmpty;
using testing::StartsWith;

using PoolKeys = ConfigFile;

constexpr std::string_view kEveryPoolKey = R"(
isolation: mps
drain: 1.5 s
mps: {pipe_directory: .}
lanes:
  - {name: fast, allow_priority: No}
  - {name: bulk, workers: 3, memory: 20 GiB, gpu_share: 90%}
models:
  - {name: echo, execution_limit: 2min}
  - {name: echo, version: 7}
)";

TEST_F(PoolKeys, AreReadAndPrintedBack) {
  const Config first = Load(kEveryPoolKey);
  for (const Config& config : {first, Load(FormatConfig(first))}) {
    EXPECT_EQ(config.drain, std::chrono::milliseconds(1500));
    EXPECT_TRUE(config.mps_pipe_directory.has_value());
    EXPECT_FALSE(config.lanes[0].allow_priority);
    EXPECT_TRUE(config.lanes[1].allow_priority);
    EXPECT_EQ(WorkersOf(config, 1), 3);
    EXPECT_EQ(config.lanes[1].memory, std::uint64_t{20} << 30);
    EXPECT_EQ(config.models[0].execution_limit, std::chrono::minutes(2));
    EXPECT_EQ(config.models[0].version, 1);
    EXPECT_EQ(config.models[1].version, 7);
  }
}

TEST_F(PoolKeys, ThatTheModeIgnoresAreNamed) {
  const auto ignored = [](std::string_view key, std::string_view mode) {
    return EndsWith(Cat(key, ": has no effect under isolation ", mode));
  };
  Config config = Load(kEveryPoolKey);
  EXPECT_THAT(IgnoredByMode(config), IsEmpty());
  config.isolation = Isolation::kTimeslice;
  EXPECT_THAT(IgnoredByMode(config),
              ElementsAre(ignored("memory", "timeslice"), ignored("gpu_share", "timeslice"),
                          ignored("pipe_directory", "timeslice")));
  config.isolation = Isolation::kFence;
  EXPECT_THAT(IgnoredByMode(config),
              ElementsAre(ignored("workers", "fence"), ignored("memory", "fence"),
                          ignored("pipe_directory", "fence")));
  EXPECT_EQ(WorkersOf(config, 1), 1);
}

TEST_F(PoolKeys, RefuseBadValues) {
  EXPECT_EQ(Refusal("lanes: [{name: a, workers: 17}]"),
            "1: lanes[0].workers: '17' is not a whole number from 1 to 16");
  EXPECT_EQ(Refusal("lanes: [{name: a, allow_priority: 2}]"),
            "1: lanes[0].allow_priority: '2' is neither true nor false");
  EXPECT_THAT(Refusal("lanes: [{name: a, memory: 4096}]"), StartsWith("1: lanes[0].memory: "));
  EXPECT_THAT(Refusal("drain: 25"), StartsWith("1: drain: "));
  EXPECT_THAT(Refusal("models: [{name: echo, version: 0}]"), StartsWith("1: models[0].version: "));
  EXPECT_EQ(Refusal("models:\n- {name: echo, version: 2}\n- {name: echo, version: 2}"),
            "3: models[1].name: duplicate name 'echo', first given in models[0]");
}

}  // namespace
}  // namespace laneway::test

// The fuzz targets without a fuzzer: their seeds, damaged seeds, and inputs that once found a
// fault.

#include <random>

#include "core/base/mapped_file.h"
#include "tests/fuzz/target.h"
#include "tests/support.h"

namespace laneway::fuzz {
namespace {

using Replay = testing::TestWithParam<Target>;

TEST_P(Replay, AcceptsItsSeeds) {
  for (const std::string& seed : GetParam().seeds()) {
    EXPECT_TRUE(GetParam().read(seed)) << Quote(seed);
  }
}

TEST_P(Replay, KeepsItsPromisesOnDamagedSeeds) {
  std::mt19937 random(1);
  int refused = 0;
  for (const std::string& seed : GetParam().seeds()) {
    for (int i = 0; i < 50 && !seed.empty(); ++i) {
      std::string damaged = seed;
      damaged[random() % seed.size()] = static_cast<char>(random());
      if (i % 4 == 0) damaged.resize(random() % seed.size());
      EXPECT_NO_THROW(refused += GetParam().read(damaged) ? 0 : 1) << Quote(damaged);
    }
  }
  EXPECT_GT(refused, 0);
}

std::vector<Target> Targets() {
  return {ChannelTarget(), ConfigTarget(), FilesTarget(), HttpTarget(), RequestTarget()};
}

INSTANTIATE_TEST_SUITE_P(, Replay, testing::ValuesIn(Targets()),
                         [](const auto& each) { return each.param.name; });

TEST(ReplayFound, KeepsEveryPromiseThatWasOnceBroken) {
  int replayed = 0;
  for (const Target& target : Targets()) {
    std::error_code none_found;
    for (const auto& entry : std::filesystem::directory_iterator(
             std::filesystem::path(__FILE__).parent_path() / "found" / target.name, none_found)) {
      EXPECT_NO_THROW(target.read(test::Must(MappedFile::Open(entry)).view())) << entry;
      ++replayed;
    }
  }
  EXPECT_GT(replayed, 0);
}

}  // namespace
}  // namespace laneway::fuzz

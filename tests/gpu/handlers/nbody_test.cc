#include <set>

#include "tests/gpu/handlers/fixture.h"
#include "tests/gpu/handlers/reference.h"

namespace laneway::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using Nbody = HandlerTest;

absl::StatusOr<std::vector<HostTensor>> Send(Harness& nbody, const std::vector<float>& bodies) {
  return nbody.Run({HostTensor::Of({std::ssize(bodies) / 4, 4}, bodies)});
}

TEST_P(Nbody, PullsTwoBodiesTogether) {
  const auto nbody = Load({.handler = "nbody"});
  EXPECT_FALSE(nbody->model().rows_independent);
  const HostTensor accel = Must(Send(*nbody, {0, 0, 0, 4, 0, 2, 0, 8}))[0];
  EXPECT_EQ(accel.shape, (Shape{2, 3}));
  EXPECT_THAT(accel.Values<float>(),
              ElementsAre(0, FloatNear(2, 1e-3), 0, 0, FloatNear(-1, 1e-3), 0));
}

TEST_P(Nbody, MatchesFloat64AcrossTileAndStageBoundaries) {
  const auto nbody = Load({.handler = "nbody"});
  for (const std::int64_t count : {0, 1, 79, 80, 81, 1024, 1025, 2100}) {
    const std::vector<float> bodies = RandomBodies(count);
    const std::vector<float> accel = Must(Send(*nbody, bodies))[0].Values<float>();
    ASSERT_EQ(accel.size(), 3 * count);
    for (std::int64_t i = 0; i < count; ++i) {
      ASSERT_LT(RelativeError(std::span(accel).subspan(3 * i, 3), Acceleration(bodies, i)), 1e-4)
          << "body " << i << " of " << count;
    }
  }
}

TEST_P(Nbody, GivesTheSameBitsInEveryMode) {
  std::set<std::string> results;
  InEachMode({.handler = "nbody"}, [&](Harness& nbody) {
    results.insert(Must(Send(nbody, RandomBodies(1100)))[0].data);
  });
  EXPECT_EQ(results.size(), 1);
}

TEST_P(Nbody, RefusesTooManyBodiesAndServesOn) {
  const auto nbody = Load({.handler = "nbody", .options = {{"max_bodies", "5"}}});
  EXPECT_THAT(Send(*nbody, RandomBodies(6)),
              FailsWith(kTooLarge, "limit of 5 (options.max_bodies)"));
  EXPECT_THAT(Send(*nbody, RandomBodies(5)), IsOk());
}

INSTANTIATE_TEST_SUITE_P(, Nbody, BothDevices(), DeviceName);

}  // namespace
}  // namespace laneway::test

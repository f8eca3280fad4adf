#include "gpu/lanes/partition.h"

#include "tests/support.h"

namespace laneway::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Optional;

constexpr SmLayout kHopper{.group_sms = 8, .groups = 15, .remainder_sms = 12};

TEST(LaneCaps, LeaveAReserveForEachMoreUrgentLane) {
  const std::optional<Share> unset;
  EXPECT_THAT(LaneCaps({unset, unset, unset}, 132), ElementsAre(132, 124, 116));
  EXPECT_THAT(LaneCaps({unset, unset}, 40), ElementsAre(40, 36));
  EXPECT_THAT(LaneCaps({unset, unset, unset}, 4), ElementsAre(4, 2, 2));
  EXPECT_THAT(LaneCaps({Share::Sms(16), Share::Percent(94)}, 132), ElementsAre(16, 124));
}

TEST(Shares, MustBeWithinTheDevice) {
  EXPECT_EQ(WhyShareIsImpossible(Share::Percent(100), 132), std::nullopt);
  EXPECT_THAT(WhyShareIsImpossible(Share::Sms(133), 132), Optional(HasSubstr("more than")));
  EXPECT_THAT(WhyShareIsImpossible(Share::Percent(100.5), 132), Optional(HasSubstr("more than")));
  EXPECT_THAT(WhyShareIsImpossible(Share::Percent(0), 132), Optional(HasSubstr("less than one")));
  EXPECT_THAT(WhyShareIsImpossible(Share::Percent(0.5), 132), Optional(HasSubstr("less than one")));
}

TEST(PlaceFences, RoundsDownToWhatTheHardwareSplits) {
  for (int cap = 8; cap <= 132; ++cap) {
    const Fence fence = PlaceFences({132, cap}, kHopper)[1];
    EXPECT_TRUE(fence.sms <= cap && fence.sms > cap - 8) << cap;
    EXPECT_EQ(fence.sms, (fence.groups * 8) + (fence.remainder ? 12 : 0));
  }
  EXPECT_EQ(PlaceFences({132, 7}, kHopper)[1].sms, 0);
}

TEST(PlaceFences, AreDisjointWhereTheyFit) {
  EXPECT_THAT(PlaceFences({8, 124}, kHopper),
              ElementsAre(FieldsAre(14, 1, false, 8), FieldsAre(0, 14, true, 124)));
  const std::vector<Fence> three = PlaceFences({132, 48, 60}, kHopper);
  EXPECT_THAT(three[2], FieldsAre(0, 6, true, 60));
  EXPECT_THAT(three[1], FieldsAre(6, 6, false, 48));
}

TEST(FenceBeyond, IsWhatTheOthersLeave) {
  EXPECT_THAT(FenceBeyond(PlaceFences({124}, kHopper), kHopper), FieldsAre(14, 1, false, 8));
  EXPECT_EQ(FenceBeyond(PlaceFences({132}, kHopper), kHopper).sms, 0);
}

TEST(PlaceFences, OverlapEachOtherAndNotTheLastGroup) {
  const std::vector<Fence> fences = PlaceFences({132, 124, 116}, kHopper);
  EXPECT_THAT(fences[2], FieldsAre(0, 13, true, 116));
  EXPECT_THAT(fences[1], FieldsAre(0, 14, true, 124));
}

}  // namespace
}  // namespace laneway::test

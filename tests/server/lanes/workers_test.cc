// Which worker and slot the scheduler gives a message, and when.

#include "server/lanes/lane_scheduler.h"
#include "tests/support.h"

namespace laneway::test {
namespace {

class LaneWorkers : public testing::Test {
 protected:
  static constexpr TimePoint kStart{std::chrono::hours(1)};

  void Make(std::uint32_t workers, int messages, Duration cost = {}) {
    lane_ =
        LaneScheduler({.messages = 9, .bytes = 9, .slot_bytes = 9, .slots = 2, .workers = workers});
    for (MessageId id = 1; messages-- > 0; ++id) {
      ASSERT_THAT(lane_.Admit({.id = id, .received = kStart, .cost = cost}), IsOk());
    }
  }
  std::vector<std::uint32_t> FillSlots(TimePoint now = kStart) {
    std::vector<std::uint32_t> slots;
    while (const auto next = lane_.Next(now)) slots.push_back(next->slot);
    return slots;
  }
  LaneScheduler& lane() { return lane_; }

 private:
  LaneScheduler lane_{{}};
};

TEST_F(LaneWorkers, TheLeastLoadedGoesFirst) {
  Make(3, 8);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0, 2, 4, 1, 3, 5));
  for (const std::uint32_t slot : {0, 4, 5}) {
    lane().Release(slot, kStart);
    lane().Free(slot);
  }
  EXPECT_THAT(FillSlots(), testing::ElementsAre(4, 0));
}

TEST_F(LaneWorkers, AClosedOneAndALentSlotGetNothing) {
  Make(2, 4);
  lane().SetOpen(0, false);
  lane().SetReserved(2, true);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(3));
  lane().SetOpen(0, true);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0, 1));
}

TEST_F(LaneWorkers, AMessageStaysWithinReachUntilTheBatchAheadIsAboutToEnd) {
  constexpr Duration kCost = std::chrono::seconds(1);
  Make(1, 2, kCost);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0));
  const TimePoint chance = kStart + kCost - LaneScheduler::kDispatchAhead;
  EXPECT_EQ(lane().NextChance(kStart), chance);
  EXPECT_EQ(lane().NextChance(kStart + (2 * kCost)), TimePoint::max()) << "it is overdue";
  EXPECT_THAT(FillSlots(chance), testing::ElementsAre(1));
}

TEST_F(LaneWorkers, ASuspectTakesOneIdleWorkerAndLeavesTheOthersOpen) {
  Make(3, 2);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0, 2));
  lane().RequeueSuspects(2, TimePoint::max(), false);
  lane().Free(2);
  ASSERT_THAT(lane().Admit({.id = 3, .received = kStart}), IsOk());
  EXPECT_THAT(FillSlots(), testing::ElementsAre(2, 4));
}

// Worker 2, with slots 4 and 5, is the model's own.
TEST_F(LaneWorkers, GenerationsTakeTurnsWithNewMessagesAndPauseForTheirClients) {
  Make(1, 0);
  lane().SetOpen(lane().AddWorker(0, /*pid=*/1), true);
  lane().SetReserved(5, true);
  const auto step = [&](std::optional<TimePoint> paused_until = std::nullopt) {
    const Dispatch next = lane().Next(kStart).value_or(Dispatch());
    lane().Continue(next.slot, paused_until, kStart);
    lane().Free(next.slot);
    return next.messages.at(0);
  };
  for (const MessageId id : {1, 2})
    ASSERT_THAT(lane().Admit({.id = id, .own_process = true}), IsOk());
  EXPECT_EQ(step(), 1);
  ASSERT_THAT(lane().Admit({.id = 3, .own_process = true}), IsOk());
  EXPECT_EQ(step(kStart + std::chrono::minutes(1)), 2);
  for (const MessageId id : {1, 3, 1, 3}) EXPECT_EQ(step(), id);
  EXPECT_THAT(lane().ExpirePauses(lane().next_expiry()), testing::ElementsAre(2));
  for (const MessageId id : {1, 3, 2}) EXPECT_EQ(step(), id);
  EXPECT_THAT(lane().RemoveWorker(2), testing::UnorderedElementsAre(1, 2, 3));
  EXPECT_EQ(lane().messages(), 0);
}

// Slots 0 and 1 are the regular worker's, and 2 and 3 the standby's.
class LaneStandby : public LaneWorkers {
 protected:
  void SetUp() override {
    Make(1, 0);
    lane().SetOpen(1, true);
  }
  void Admit(MessageId id, bool standby) {
    ASSERT_THAT(lane().Admit(
                    {.id = id, .model = standby ? 0U : 1U, .received = kStart, .standby = standby}),
                IsOk());
  }
  void Finish(std::uint32_t slot) {
    lane().Release(slot, kStart);
    lane().Free(slot);
  }
  void LoseRegularWorker(bool standby_may_rerun) {
    lane().SetOpen(0, false);
    for (const std::uint32_t slot : {0, 1}) {
      lane().RequeueSuspects(slot, TimePoint::max(), standby_may_rerun);
      lane().Free(slot);
    }
  }
};

TEST_F(LaneStandby, GetsNothingWhileTheRegularWorkerServes) {
  for (const MessageId id : {1, 2, 3}) Admit(id, true);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0, 1));
}

TEST_F(LaneStandby, TakesOnlyItsOwnModels) {
  Admit(1, false);
  Admit(2, true);
  lane().SetOpen(0, false);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(2));
  Admit(3, true);
  lane().SetOpen(0, true);
  lane().SetDiverted(true);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0, 3));
}

TEST_F(LaneStandby, RunsSuspectsFirstAndOneAtATime) {
  for (const MessageId id : {1, 2, 3, 4}) Admit(id, true);
  FillSlots();
  LoseRegularWorker(/*standby_may_rerun=*/true);
  for (const MessageId id : {1, 2}) {
    EXPECT_TRUE(lane().HasSuspects());
    EXPECT_EQ(lane().Peek(kStart)->id, id);
    EXPECT_THAT(FillSlots(), testing::ElementsAre(2));
    Finish(2);
  }
  EXPECT_FALSE(lane().HasSuspects());
  EXPECT_THAT(FillSlots(), testing::ElementsAre(2, 3));
}

TEST_F(LaneStandby, ServesTheRestWhileSuspectsWaitForTheRegularWorker) {
  for (const MessageId id : {1, 2, 3}) Admit(id, true);
  FillSlots();
  LoseRegularWorker(/*standby_may_rerun=*/false);
  EXPECT_EQ(lane().RegularSuspicion(), 1);
  lane().SetOpen(0, true);
  lane().SetSuspectsHeld(true);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(2));
  lane().SetSuspectsHeld(false);
  Admit(4, true);
  EXPECT_THAT(FillSlots(), testing::ElementsAre(0, 3));
}

}  // namespace
}  // namespace laneway::test

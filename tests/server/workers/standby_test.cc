// The standby worker, and how a change of models keeps out of the first lane's way on a GPU.

#include "tests/server/workers/supervisor_fixture.h"

namespace laneway::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using CommandKind = ModelCommand::Kind;

class StandbyTest : public SupervisorTest {
 protected:
  void SetUp() override {
    launcher_.next.device = {.kind = DeviceKind::kCuda, .sms = 4, .memory = 1000};
  }

  FakeWorker& Regular() { return launcher_.launched.at(0); }
  FakeWorker& Standby() { return launcher_.launched.at(1); }
  // The standby attaches first.
  WorkerInstance& RegularInstance() { return *lanes_.attached.back(); }
  [[nodiscard]] WorkerStatus StandbyStatus() const { return table_.Get()->back(); }
  std::uint32_t BulkSlotsReserved() { return RegularInstance().lanes[1].wanted.load().slots; }
};

TEST_F(StandbyTest, OutlivesTheRegularWorkerAndIsReplacedGently) {
  Start("streams", "auto");
  EXPECT_FALSE(Standby().setup.lanes[1].served);
  Crash(Regular());
  Pass(seconds(1));
  EXPECT_FALSE(Standby().exit);
  Crash(Standby());
  Pass(seconds(1));
  ASSERT_EQ(launcher_.launched.size(), 4);
  EXPECT_TRUE(launcher_.launched[3].setup.starts_gently);
  EXPECT_EQ(StandbyStatus().phase, WorkerPhase::kReady);
  EXPECT_EQ(StandbyStatus().restarts, 1);
}

TEST_F(StandbyTest, TakesTheFirstLaneWhileTheGpuFinishesNothingForTheRegularWorker) {
  Start("streams", "auto");
  RegularInstance().lanes[0].running_since = now_;
  Pass(Watchdog::kStalledAfter + milliseconds(100));
  EXPECT_FALSE(RegularInstance().diverted) << "the first lane's own batch may be a long one";
  RegularInstance().lanes[1].running_since = now_;
  Pass(Watchdog::kStalledAfter - milliseconds(100));
  EXPECT_FALSE(RegularInstance().diverted);
  Pass(milliseconds(200));
  EXPECT_TRUE(RegularInstance().diverted);
  EXPECT_FALSE(Regular().killed);
  RegularInstance().lanes[0].running_since = TimePoint::max();
  Pass(milliseconds(20));
  EXPECT_FALSE(RegularInstance().diverted);
}

TEST_F(StandbyTest, IsReplacedAtOnceAndBeforeAnyReloadIfBothAreLost) {
  Start("streams", "auto");
  Regular().answers = false;
  AddModel();
  launcher_.next.loads = false;
  Crash(Regular());
  Crash(Standby());
  Pass(seconds(1));
  ASSERT_EQ(launcher_.launched.size(), 4);
  EXPECT_FALSE(launcher_.launched[3].setup.starts_gently);
}

TEST_F(StandbyTest, IsNotStartedWhereTheGpuIsShortOfMemory) {
  launcher_.memory_used = 800;
  Start("streams", "auto");
  EXPECT_THAT(loaded_, ElementsAre(IsOk()));
  EXPECT_EQ(launcher_.launched.size(), 1);
  EXPECT_THAT(StandbyStatus().note, HasSubstr("under 25% of the GPU's memory is free"));
  Regular().channel->header().device_memory_used = launcher_.memory_used = 500;
  AddModel();
  EXPECT_EQ(StandbyStatus().phase, WorkerPhase::kReady);
  EXPECT_EQ(StandbyStatus().note, "");
}

TEST_F(StandbyTest, IsNotStartedWhereTheHostIsShortOfMemory) {
  launcher_.next.host_has_room = false;
  Start("streams", "auto");
  EXPECT_THAT(StandbyStatus().note, HasSubstr("the host's memory"));
}

TEST_F(StandbyTest, IsStartedRegardlessIfAskedFor) {
  launcher_.memory_used = 950;
  launcher_.next.host_has_room = false;
  Start("streams", "on");
  EXPECT_EQ(StandbyStatus().phase, WorkerPhase::kReady);
}

TEST_F(StandbyTest, IsNotStartedOnACardThatTakesOneProcess) {
  launcher_.next.device.exclusive = true;
  Start("streams", "on");
  EXPECT_THAT(StandbyStatus().note, HasSubstr("EXCLUSIVE_PROCESS"));
}

TEST_F(StandbyTest, LeavesWhenMemoryRunsShortAndStaysAway) {
  Start("streams", "auto");
  Regular().channel->header().device_memory_used = 950;
  Pass(milliseconds(20));
  Regular().channel->header().device_memory_used = 500;
  Pass(seconds(30));
  EXPECT_TRUE(Standby().exit);
  EXPECT_EQ(launcher_.launched.size(), 2);
}

TEST_F(StandbyTest, GivesItsMemoryToAReloadThatNeedsIt) {
  Start("streams", "auto");
  Regular().refusal = "CUDA out of memory";
  Standby().exits_when_dismissed = false;
  AddModel();
  EXPECT_TRUE(reloaded_.empty());
  Regular().refusal.reset();
  Pass(seconds(7));
  EXPECT_THAT(reloaded_, ElementsAre(IsOk()));
}

TEST_F(StandbyTest, AReloadSucceedsThoughTheStandbyCannotLoadIt) {
  Start("streams", "auto");
  Standby().refusal = "no room";
  AddModel("{name: echo, lane: fast}");
  Pass(seconds(1));
  EXPECT_THAT(reloaded_, ElementsAre(IsOk()));
  EXPECT_TRUE(Standby().exit);
}

TEST_F(StandbyTest, AHeavyModelThatNamesNoLaneStaysOutOfTheFirstLaneAndTheStandby) {
  Start("streams", "auto");
  Regular().warm_up = seconds(2);
  AddModel("{name: slow, handler: echo}");
  EXPECT_THAT(reloaded_, ElementsAre(IsOk()));
  EXPECT_TRUE(Standby().commands.empty());
  for (const ModelCommand& command : Regular().commands) {
    EXPECT_TRUE(command.kind == CommandKind::kLoad || command.lane == 1);
  }
  Regular().warm_up = std::chrono::microseconds(300);
  AddModel("{name: quick, handler: echo}");
  EXPECT_EQ(Standby().commands.size(), 1 + kSlotsPerContext);
}

TEST_F(StandbyTest, ALoadTakesTheLaterLanesTurnForAWhile) {
  Start("streams", "auto");
  Regular().answers = false;
  lanes_.slots_are_empty = false;
  AddModel();
  EXPECT_EQ(BulkSlotsReserved(), 3);
  EXPECT_TRUE(Regular().commands.empty());
  EXPECT_FALSE(RegularInstance().diverted) << "the standby would take turns with a heavy batch";
  Pass(CommandGuard::kMaxWait);
  EXPECT_EQ(Regular().commands.size(), 1);
  EXPECT_TRUE(RegularInstance().diverted);
  Pass(CommandGuard::kMaxLoadHold);
  EXPECT_EQ(BulkSlotsReserved(), 0);
  EXPECT_TRUE(RegularInstance().diverted);
}

TEST_F(StandbyTest, AModelThatIsMovedToTheFirstLaneComesIntoTheStandby) {
  Start("streams", "auto");
  Regular().warm_up = seconds(2);
  const std::string before = text_;
  AddModel("{name: slow, handler: echo}");
  text_ = before;
  AddModel("{name: slow, handler: echo, lane: fast}");
  EXPECT_THAT(reloaded_, ElementsAre(IsOk(), IsOk()));
  EXPECT_EQ(Standby().commands.at(0).model.spec.name, "slow");
}

TEST_F(StandbyTest, AModelIsFreedOnlyOnceNoHeavyBatchRuns) {
  Start("streams", "auto");
  AddModel();
  const std::size_t before = Regular().commands.size();
  lanes_.slots_are_empty = false;
  requests_.Post({ModelControlRequest::Kind::kUnload, "dense"});
  Pass(seconds(30));
  EXPECT_EQ(Regular().commands.size(), before);
  EXPECT_THAT(requests_.wait(), HasSubstr("for model dense to unload"));
  Regular().answers = false;
  lanes_.slots_are_empty = true;
  lanes_.Notify();
  Pass(milliseconds(20));
  EXPECT_EQ(Regular().commands.back().kind, CommandKind::kUnload);
  EXPECT_TRUE(RegularInstance().diverted);
  Regular().answers = true;
  Pass(milliseconds(20));
  EXPECT_EQ(BulkSlotsReserved(), 0);
  EXPECT_FALSE(RegularInstance().diverted);
}

}  // namespace
}  // namespace laneway::test

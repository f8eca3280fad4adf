#include "gpu/worker/stall_guard.h"

#include <gtest/gtest.h>

#include <array>
#include <future>
#include <thread>

namespace laneway {
namespace {

// Long enough for a thread that should be waiting to show that it is not.
void LetOthersRun() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

class StallGuardTest : public testing::Test {
 protected:
  StallGuardTest() {
    for (std::atomic<int>& count : unfinished_) guard_.AddLane([&count] { return count.load(); });
  }

  [[nodiscard]] bool IsClosed(std::size_t lane) const {
    return static_cast<std::int32_t>(gates_.claims(lane).load()) > 0;
  }

  void Stall() {
    guard_.BeforeStall();
    guard_.AfterStall();
  }

  GateSignal gates_ = GateSignal::Create().value();
  std::array<std::atomic<int>, 3> unfinished_{};
  std::function<void()> on_drain_ = [] {};
  Disturbances disturbances_{};
  StallGuard guard_{gates_, disturbances_, [this] { on_drain_(); }};
};

TEST_F(StallGuardTest, ALaneDrainsItsOwnQueueFirst) {
  const StallGuard::Launching launching(guard_, 2);
  int drains = 0;
  on_drain_ = [&] { ++drains; };
  guard_.Checkpoint();
  EXPECT_EQ(drains, 0);
  guard_.BeforeStall();
  EXPECT_EQ(drains, 1);
  guard_.AfterStall();
}

TEST_F(StallGuardTest, AStallIsADisturbanceUnlessOnlyTheFirstLaneHasPartInIt) {
  {
    const StallGuard::Launching launching(guard_, 0);
    Stall();
  }
  EXPECT_EQ(disturbances_.Until(Clock::now()), TimePoint());
  guard_.BeforeStall();
  const TimePoint during = Clock::now();
  EXPECT_EQ(disturbances_.Until(during), during);
  guard_.AfterStall();
  const TimePoint after = Clock::now();
  EXPECT_GE(disturbances_.Until(TimePoint::max()), during);
  EXPECT_LE(disturbances_.Until(TimePoint::max()), after);
}

TEST_F(StallGuardTest, WaitsForEveryLaterLaneButNotForTheFirst) {
  unfinished_[0] = unfinished_[1] = unfinished_[2] = 1;
  auto left = std::async(std::launch::async, [&] {
    guard_.BeforeStall();
    const int count = unfinished_[1] + unfinished_[2];
    guard_.AfterStall();
    return count;
  });
  LetOthersRun();
  // While the last lane drains, the others go on.
  for (const std::size_t lane : {0, 1}) const StallGuard::Launching launching(guard_, lane);
  unfinished_[2] = 0;
  LetOthersRun();
  unfinished_[1] = 0;
  EXPECT_EQ(left.get(), 0);
}

TEST_F(StallGuardTest, NoLaterBatchBeginsDuringAStall) {
  std::atomic<bool> stalling = true;
  guard_.BeforeStall();
  auto began_during = std::async(std::launch::async, [&] {
    const StallGuard::Launching launching(guard_, 1);
    return stalling.load();
  });
  LetOthersRun();
  stalling = false;
  guard_.AfterStall();
  EXPECT_FALSE(began_during.get());
}

TEST_F(StallGuardTest, ALongBatchDrainsAndWaitsAtACheckpoint) {
  guard_.FinishedBatch(1, std::chrono::seconds(10));
  std::atomic<int> queued = 0;
  const std::thread::id stalling = std::this_thread::get_id();
  on_drain_ = [&] {
    if (std::this_thread::get_id() != stalling) queued = 0;
  };
  const std::jthread lane([&](const std::stop_token& stop) {
    const StallGuard::Launching launching(guard_, 1);
    for (; !stop.stop_requested(); ++queued) guard_.Checkpoint();
  });
  while (queued == 0) std::this_thread::yield();
  guard_.BeforeStall();
  LetOthersRun();
  EXPECT_EQ(queued, 0);
  guard_.AfterStall();
  while (queued == 0) std::this_thread::yield();
}

TEST_F(StallGuardTest, GivesABlockedLaneTheTimeOfItsBatchesOnlyOnce) {
  guard_.FinishedBatch(1, std::chrono::milliseconds(100));
  const StallGuard::Launching blocked(guard_, 1);
  auto stalls = std::async(std::launch::async, [&] {
    for (int i = 0; i < 1000; ++i) Stall();
  });
  EXPECT_EQ(stalls.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  EXPECT_EQ(stalls.wait_for(std::chrono::seconds(20)), std::future_status::ready);
}

TEST_F(StallGuardTest, TwoLanesThatStallTogetherBothGoOn) {
  const auto launch = [&](std::size_t lane) {
    const StallGuard::Launching launching(guard_, lane);
    unfinished_.at(lane) = 1;
    for (int i = 0; i < 200; ++i) Stall();
    unfinished_.at(lane) = 0;
  };
  std::array lanes{std::async(std::launch::async, launch, 1),
                   std::async(std::launch::async, launch, 2)};
  for (const auto& lane : lanes) {
    EXPECT_EQ(lane.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  }
}

TEST_F(StallGuardTest, TheFirstLaneOpensTheGatesUntilItsOwnBatchHasEnded) {
  gates_.SetWork(0, 3, {.in_shared_worker = true});
  for (const int queued : {0, 1}) {
    unfinished_[2] = queued;
    for (const bool stalls : {false, true}) {
      const StallGuard::Launching launching(guard_, 0);
      if (stalls) Stall();
    }
    gates_.SetWork(0, 3, {.in_shared_worker = true});
    guard_.FinishedBatch(0, {});
    EXPECT_EQ(IsClosed(1), queued == 0);
    EXPECT_EQ(IsClosed(2), queued == 0);
    guard_.FinishedBatch(0, {});
    EXPECT_TRUE(IsClosed(1) && IsClosed(2));
  }
}

}  // namespace
}  // namespace laneway

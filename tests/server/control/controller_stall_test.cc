// What the target and its state do through stalls, reloads and failures.

#include "tests/server/control/scenarios.h"

namespace laneway::simulated {
namespace {

// The parameter says whether a stall falls within a batch's launch, or before it.
class Stalls : public testing::TestWithParam<bool> {
 protected:
  void Start(const Load& cheap, const Load& heavy) {
    Scenario scenario = Pair(cheap, heavy);
    scenario.queue_timeout = 1s;
    Settle(server_.emplace(scenario));
    server().Run(TimeFor(2000, cheap));
    ASSERT_EQ(fast().state, TargetState::kMet);
    before_ = ToMicros(fast().target.value());
  }

  Server& server() { return server_.value(); }
  LaneView fast() { return server().View().lanes[0]; }

  void ExpectTheTargetToHoldFor(Duration time) {
    for (; time > 0s; time -= 50ms) {
      server().Run(std::min<Duration>(time, 50ms));
      ASSERT_NEAR(ToMicros(fast().target.value()), before_, 0.15 * before_);
    }
  }

  void StallRepeatedly(int times, Duration stall, Duration rest) {
    for (int i = 0; i < times && !HasFailure(); ++i) {
      server().Stall(stall, GetParam());
      ExpectTheTargetToHoldFor(stall + rest);
    }
  }

 private:
  std::optional<Server> server_;
  double before_ = 0;
};

INSTANTIATE_TEST_SUITE_P(InLaunch, Stalls, testing::Bool());

TEST_P(Stalls, MissTheTargetAndLeaveItWhereItWas) {
  for (const auto& [cheap, heavy] : {std::pair(kResNet18, kEncoder), {kScore, kDense}}) {
    for (const Duration stall : {200ms, 3000ms}) {
      SCOPED_TRACE(testing::Message() << cheap.name << ", " << ToMicros(stall) << " us");
      Start(cheap, heavy);
      StallRepeatedly(1, stall, TimeFor(200, cheap));
      EXPECT_NE(fast().state, TargetState::kMet);
      ExpectTheTargetToHoldFor(TimeFor(2000, cheap));
      EXPECT_EQ(fast().state, TargetState::kMet);
    }
  }
}

TEST_P(Stalls, DoNotRaiseTheTargetByRecurring) {
  Start(kResNet18, kEncoder);
  StallRepeatedly(40, 600ms, 100ms);
  EXPECT_NE(fast().state, TargetState::kMet);
}

TEST_P(Stalls, CountOnceHoweverManyMessagesAShortOneHoldsUp) {
  Start(kScore, kDense);
  StallRepeatedly(5, 8ms, 300ms);
}

TEST_P(Stalls, OfAnyLengthLeaveTheTargetWhileAWorkerLoads) {
  Start(kResNet18, kEncoder);
  server().SetLoading(true);
  StallRepeatedly(500, 1ms, 9ms);
  server().Reload(0, kResNet18);
  server().SetLoading(false);
  EXPECT_NE(fast().state, TargetState::kMet);
  ExpectTheTargetToHoldFor(10s);
  EXPECT_EQ(fast().state, TargetState::kMet);
}

TEST_P(Stalls, OfAnyLengthLeaveTheTargetIfTheWorkerReportsThem) {
  Start(kResNet18, kEncoder);
  server().ReportStalls();
  StallRepeatedly(500, 1ms, 9ms);
  EXPECT_NE(fast().state, TargetState::kMet);
  ExpectTheTargetToHoldFor(10s);
  EXPECT_EQ(fast().state, TargetState::kMet);
}

TEST_P(Stalls, HideNoModelThatHasReallyBecomeSlower) {
  Load slower = kResNet18;
  slower.rounds *= 4;
  Start(kResNet18, kEncoder);
  server().SetLoading(true);
  StallRepeatedly(1, 600ms, 100ms);
  server().Reload(0, slower);
  server().SetLoading(false);
  server().Run(TimeFor(1500, slower));
  const double idle = IdleP99(slower);
  EXPECT_NEAR(ToMicros(fast().idle_p99.value()), idle, 0.15 * idle);
}

TEST_P(Stalls, AreAMissBeforeAnyMessageHasEnded) {
  Start(kResNet18, kEncoder);
  server().Stop(0);
  server().Run(10s);
  EXPECT_EQ(fast().state, TargetState::kMet) << "a lane with no messages misses nothing";
  server().Stall(1min, GetParam());
  server().SendOne(0);
  server().Run(300ms);
  EXPECT_EQ(fast().state, TargetState::kMissed);
  EXPECT_FALSE(fast().answering);
}

// As when a handler frees memory in every batch.
TEST(Disturbances, ThatNeverEndStillLeaveAnIdleP99) {
  TargetWatch watch(std::nullopt, 1ms);
  TimePoint now = TimePoint() + 1s;
  for (int batch = 0; batch < 1200; ++batch, now += 5ms) {
    ASSERT_TRUE(batch > 1000 || !watch.known());
    watch.RecordBatch(
        {.waiting_since = now - 1ms, .compute = 1ms, .expected = 1ms, .disturbed_until = now}, now);
    watch.Record(1ms, {}, 1ms, now);
  }
  EXPECT_EQ(watch.idle_p99(), 1ms);
}

// With no reload to announce it, on the device or on the host, and by more than a long stall.
TEST(Slowness, ThatLastsBecomesTheIdleP99) {
  Load cheap = kResNet18;
  cheap.rate = 5;
  Load on_device = cheap;
  on_device.rounds *= 100;
  Load on_host = cheap;
  on_host.host = 20ms;
  for (const Load& slower : {on_device, on_host}) {
    Server server(Pair(cheap, kDense));
    server.Offer(0);
    server.Run(TimeFor(2000, cheap));
    server.Change(0, slower);
    server.Run(TimeFor(2500, cheap));
    const double idle = IdleP99(slower);
    EXPECT_NEAR(ToMicros(server.View().lanes[0].idle_p99.value()), idle, 0.2 * idle);
    EXPECT_EQ(server.View().lanes[0].state, TargetState::kMet);
  }
}

TEST(Slowness, OfTheHostInOverOneBatchInAHundredIsPartOfTheIdleP99) {
  Scenario scenario = Pair(kScore, kDense);
  scenario.stalls = 0.05;
  Server server(scenario);
  server.Offer(0, 200);
  // One window's p99 varies by a fifth with such a tail, so several are added up.
  double seen = 0;
  double estimated = 0;
  for (int i = 0; i < 20; ++i) {
    seen += server.Run(5s)[0].p99();
    estimated += ToMicros(server.View().lanes[0].idle_p99.value());
  }
  EXPECT_NEAR(estimated, seen, 0.1 * seen);
}

}  // namespace
}  // namespace laneway::simulated

#include "core/base/linger.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace laneway {
namespace {

using namespace std::chrono_literals;

constexpr TimePoint kStart(1h);

TEST(Linger, RandomArrivalsFindItPollingAtAnyRateFromOneASecond) {
  for (const double rate : {1, 10, 190, 2000}) {
    std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
    std::exponential_distribution gaps(rate);
    Linger linger;
    TimePoint now = kStart;
    int asleep = 0;
    for (int message = 0; message < 2000; ++message) {
      now += FromSeconds(gaps(random));
      asleep += linger.Polls(now) ? 0 : 1;
      linger.NoteArrival(now);
    }
    EXPECT_LT(asleep, rate < 10 ? 100 : 20) << rate << " a second";
    EXPECT_FALSE(linger.Polls(now + Linger::kLongest));
  }
}

TEST(Linger, ALoneMessageAndAFloodAreFollowedByTheShortestWait) {
  Linger linger;
  EXPECT_FALSE(linger.Polls(kStart));
  TimePoint now = kStart;
  for (const Duration gap : {Duration(1min), Duration(1ms), Duration(1ms), Duration(6s)}) {
    linger.NoteArrival(now += gap);
    EXPECT_TRUE(linger.Polls(now + Linger::kShortest - 1ms));
    EXPECT_FALSE(linger.Polls(now + Linger::kShortest));
  }
}

TEST(Linger, ASlowAnswerIsNoGapBetweenMessages) {
  Linger linger;
  linger.NoteArrival(kStart);
  linger.NoteActivity(kStart + 3s);
  EXPECT_EQ(linger.last_traffic(), kStart + 3s);
  EXPECT_FALSE(linger.Polls(kStart + 3s + Linger::kShortest));
}

TEST(Linger, OtherTrafficDoesNotHideTheGapBetweenArrivals) {
  Linger linger;
  linger.NoteArrival(kStart);
  linger.NoteActivity(kStart + 990ms);
  linger.NoteArrival(kStart + 1s);
  EXPECT_TRUE(linger.Polls(kStart + 3s));
}

TEST(Linger, ABurstDoesNotForgetTheGapBeforeIt) {
  Linger linger;
  linger.NoteArrival(kStart);
  for (TimePoint now = kStart + 1s; now < kStart + 1100ms; now += 1ms) linger.NoteArrival(now);
  EXPECT_TRUE(linger.Polls(kStart + 3s));
}

}  // namespace
}  // namespace laneway

#include <gtest/gtest.h>

#include "server/control/setting_search.h"

namespace laneway::test {
namespace {

using namespace std::chrono_literals;

// The messages are too long for a trial, and their stretches too long to be sure without one.
Setting ChosenForLongMessages(bool cut, Duration stretch = 220us) {
  SettingSearch search({.whole = 132.0 / 124});
  const Demand demand{.allowance = 200us, .device_time = 250us, .rate = 190, .slowest = 1.17};
  TimePoint now;
  for (int message = 0; message < 20; ++message, now += 100ms) {
    search.RecordWork(
        search.Choose(demand, /*backlog=*/true, now),
        {.seconds_per_byte = 0.1, .running = 100ms, .longest_stretch = stretch, .cut = cut}, 100ms);
  }
  return search.setting();
}

TEST(SettingSearch, WorkWhoseOperatorsAreCutGetsEverySmAndKeepsItsGates) {
  EXPECT_EQ(ChosenForLongMessages(/*cut=*/true), (Setting{.whole = true, .gate = true}));
  EXPECT_EQ(ChosenForLongMessages(/*cut=*/false), (Setting{.whole = false, .gate = true}));
}

TEST(SettingSearch, CutsDoNotMakeUpForAKernelThatStaysLong) {
  EXPECT_EQ(ChosenForLongMessages(/*cut=*/true, 5ms), (Setting{.whole = false, .gate = true}));
}

}  // namespace
}  // namespace laneway::test

#include "server/schedule/prices.h"

#include <gtest/gtest.h>

namespace laneway::test {
namespace {

using namespace std::chrono_literals;

constexpr Setting kHalves{.slices = 2};

// Whole messages of one byte.
void Time(Prices& prices, const Setting& setting, int messages, Duration each) {
  for (int i = 0; i < messages * setting.slices; ++i) {
    prices.Record(setting, {.seconds_per_byte = ToSeconds(each), .running = each},
                  each / setting.slices);
  }
}

double CostOfHalving(const Prices& prices) {
  return prices.Expected(kHalves).seconds_per_byte / prices.Expected({}).seconds_per_byte;
}

Prices HalvedAfter(int messages, Duration each) {
  Prices prices(1.1);
  Time(prices, {}, messages, each);
  prices.Begin(kHalves);
  return prices;
}

TEST(Prices, GuessesWhatItHasNotTimed) {
  const Prices prices = HalvedAfter(1, 33ms);
  EXPECT_FALSE(prices.Knows(kHalves));
  EXPECT_DOUBLE_EQ(CostOfHalving(prices), Prices::kGuessedSlicingCost);
  EXPECT_DOUBLE_EQ(prices.Expected({.whole = true}).seconds_per_byte, 0.030);
}

TEST(Prices, SeesThroughABriefFallOfTheClock) {
  Prices prices = HalvedAfter(20, 30ms);
  Time(prices, kHalves, 6, 35ms);
  EXPECT_NEAR(CostOfHalving(prices), Prices::kGuessedSlicingCost, 1e-9);
  Time(prices, kHalves, 11, 31500us);
  EXPECT_NEAR(CostOfHalving(prices), 1.05, 1e-9);
}

TEST(Prices, DoesNotTrustWhatItTimedOnlyOnACoolCard) {
  Prices prices = HalvedAfter(3, 27ms);
  Time(prices, kHalves, 20, 31ms);
  EXPECT_NEAR(CostOfHalving(prices), Prices::kGuessedSlicingCost, 1e-9);
}

TEST(Prices, BelievesALargeDifferenceAtOnce) {
  Prices prices = HalvedAfter(20, 30ms);
  Time(prices, kHalves, 1, 60ms);
  EXPECT_GT(CostOfHalving(prices), 1.7);
}

TEST(Prices, StartsAgainIfTheWorkChangedBetweenTwoSettings) {
  Prices prices = HalvedAfter(20, 30ms);
  Time(prices, kHalves, 1, 62ms);
  prices.Begin({});
  Time(prices, {}, 1, 60ms);
  EXPECT_FALSE(prices.Knows(kHalves));
  EXPECT_DOUBLE_EQ(prices.Expected({}).seconds_per_byte, 0.060);
}

TEST(Prices, NeedsFewerLongMessages) {
  Prices prices = HalvedAfter(5, 1s);
  Time(prices, kHalves, 3, 1100ms);
  EXPECT_NEAR(CostOfHalving(prices), 1.1, 1e-9);
}

TEST(Prices, TakesALaterChangeToBeInEverySetting) {
  Prices prices = HalvedAfter(20, 30ms);
  Time(prices, kHalves, 20, 33ms);
  Time(prices, kHalves, 20, 66ms);
  EXPECT_NEAR(prices.Expected({}).seconds_per_byte, 0.060, 1e-9);
  EXPECT_NEAR(CostOfHalving(prices), 1.1, 1e-9);
}

}  // namespace
}  // namespace laneway::test

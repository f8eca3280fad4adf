#include "server/metrics/histogram.h"

#include "tests/support.h"

namespace laneway::test {
namespace {

TEST(Histogram, GivesAnyP99From20MicrosecondsTo60SecondsWithinATenth) {
  for (std::int64_t value = 20'000; value <= 60'000'000'000; value += value / 100) {
    Histogram histogram(FineLatencyBounds());
    histogram.Record(value);
    ASSERT_NEAR(histogram.Snapshot().Quantile(0.99) / static_cast<double>(value), 1, 0.1) << value;
  }
}

TEST(Histogram, AddsSnapshotsAndKeepsWhatIsOutOfRange) {
  Histogram small(BatchSizeBounds());
  Histogram large(BatchSizeBounds());
  for (int i = 0; i < 99; ++i) small.Record(4);
  large.Record(5000);
  HistogramSnapshot both;
  EXPECT_EQ(both.Quantile(0.5), 0);
  both.Add(small.Snapshot());
  both.Add(large.Snapshot());
  EXPECT_EQ(both.Count(), 100);
  EXPECT_EQ(both.sum, 5396);
  EXPECT_DOUBLE_EQ(both.Quantile(0.99), 4);
  EXPECT_EQ(both.Quantile(1), 1024);
}

}  // namespace
}  // namespace laneway::test

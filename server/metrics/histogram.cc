#include "server/metrics/histogram.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace laneway {
namespace {

// Round numbers, so that a target such as 1 ms or 250 µs is a bucket's edge.
constexpr std::array<std::int64_t, 32> kDecade = {
    100, 108, 116, 125, 135, 145, 158, 170, 185, 200, 215, 230, 250, 270, 290, 310,
    335, 360, 380, 400, 430, 465, 500, 540, 580, 620, 660, 700, 750, 800, 860, 930};

std::vector<std::int64_t> LatencyBounds(std::size_t stride) {
  constexpr std::int64_t kShortest = 18'000;
  constexpr std::int64_t kLongest = 76'000'000'000;
  std::vector<std::int64_t> bounds;
  for (std::int64_t scale = 100; scale <= kLongest / 100; scale *= 10) {
    for (std::size_t i = 0; i < kDecade.size(); i += stride) {
      const std::int64_t bound = kDecade.at(i) * scale;
      if (bound >= kShortest && bound <= kLongest) bounds.push_back(bound);
    }
  }
  return bounds;
}

}  // namespace

std::span<const std::int64_t> FineLatencyBounds() {
  static const std::vector<std::int64_t> bounds = LatencyBounds(1);
  return bounds;
}

std::span<const std::int64_t> CoarseLatencyBounds() {
  static const std::vector<std::int64_t> bounds = LatencyBounds(4);
  return bounds;
}

std::span<const std::int64_t> BatchSizeBounds() {
  static constexpr std::array<std::int64_t, 11> kBounds = {1,  2,   4,   8,   16,  32,
                                                           64, 128, 256, 512, 1024};
  return kBounds;
}

void HistogramSnapshot::Add(const HistogramSnapshot& other) {
  bounds = other.bounds;
  counts.resize(other.counts.size());
  std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
  sum += other.sum;
}

std::uint64_t HistogramSnapshot::Count() const { return std::reduce(counts.begin(), counts.end()); }

double HistogramSnapshot::Quantile(double fraction) const {
  if (Count() == 0) return 0;
  double rank = fraction * static_cast<double>(Count());
  double lower = 0;
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const auto count = static_cast<double>(counts[i]);
    const auto upper = static_cast<double>(bounds[i]);
    if (count > 0 && rank <= count) return lower + ((upper - lower) * rank / count);
    rank -= count;
    lower = upper;
  }
  return lower;
}

void Histogram::Record(std::int64_t value) {
  const auto bucket = std::ranges::lower_bound(bounds_, value) - bounds_.begin();
  counts_[static_cast<std::size_t>(bucket)].fetch_add(1, std::memory_order_relaxed);
  sum_.fetch_add(value, std::memory_order_relaxed);
}

HistogramSnapshot Histogram::Snapshot() const {
  return {bounds_, {counts_.begin(), counts_.end()}, sum_.load()};
}

}  // namespace laneway

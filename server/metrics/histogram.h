// A histogram that any thread records into with no lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace laneway {

// Upper bounds, in nanoseconds, from under 20 µs to over 60 s. The fine ones are under 10% apart;
// the coarse ones are every fourth of those.
std::span<const std::int64_t> FineLatencyBounds();
std::span<const std::int64_t> CoarseLatencyBounds();
// 1, 2, 4 ... 1024.
std::span<const std::int64_t> BatchSizeBounds();

struct HistogramSnapshot {
  // Both must have the same bounds, unless this one is still empty.
  void Add(const HistogramSnapshot& other);
  [[nodiscard]] std::uint64_t Count() const;
  // Interpolates within a bucket, as Prometheus does. 0 when empty.
  [[nodiscard]] double Quantile(double fraction) const;

  std::span<const std::int64_t> bounds;
  std::vector<std::uint64_t> counts;  // One for each bound, and one for what is above them all.
  std::int64_t sum = 0;
};

class Histogram {
 public:
  // `bounds` must outlive it.
  explicit Histogram(std::span<const std::int64_t> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void Record(std::int64_t value);
  // Its sum may lag its counts by the values being recorded meanwhile.
  [[nodiscard]] HistogramSnapshot Snapshot() const;

 private:
  std::span<const std::int64_t> bounds_;
  std::vector<std::atomic<std::uint64_t>> counts_;
  std::atomic<std::int64_t> sum_ = 0;
};

}  // namespace laneway

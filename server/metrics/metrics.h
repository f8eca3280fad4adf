// Everything that the server counts. Recording and reading are atomic operations on memory that is
// allocated at start, so neither ever waits for the other.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <string_view>

#include "server/metrics/histogram.h"

namespace laneway {

// How a message ended. Each has exactly one.
enum class Outcome : std::uint8_t {
  kOk,
  kInvalid,
  kNotFound,
  kTooLarge,
  kQueueFull,
  kQueueTimeout,
  kDeadline,
  kCancelled,
  kUnavailable,
  kFailed,
  kWouldBeLate,
};

inline constexpr std::array<std::string_view, 11> kOutcomeNames = {
    "ok",       "invalid",   "not_found",   "too_large", "queue_full",   "queue_timeout",
    "deadline", "cancelled", "unavailable", "failed",    "would_be_late"};

class OutcomeCounts {
 public:
  void Count(Outcome outcome) {
    counts_.at(static_cast<std::size_t>(outcome)).fetch_add(1, std::memory_order_relaxed);
  }
  // By position in kOutcomeNames.
  std::uint64_t operator[](std::size_t outcome) const { return counts_.at(outcome).load(); }

 private:
  std::array<std::atomic<std::uint64_t>, kOutcomeNames.size()> counts_{};
};

// One model in one lane. Latencies are those of messages answered OK.
struct RouteMetrics {
  OutcomeCounts outcomes;
  Histogram total{FineLatencyBounds()};
  Histogram queued{CoarseLatencyBounds()};
  Histogram compute{CoarseLatencyBounds()};
  Histogram batch_messages{BatchSizeBounds()};
  std::atomic<std::int64_t> busy_ns = 0;
  std::atomic<std::int64_t> paused_ns = 0;
  std::atomic<std::uint64_t> slices = 0;
  std::atomic<std::uint64_t> moved_down = 0;  // Out of this lane, by max_cost.
  std::atomic<std::uint64_t> split_batches = 0;
};

struct LaneMetrics {
  explicit LaneMetrics(std::size_t model_count) : models(model_count) {}

  std::deque<RouteMetrics> models;
  std::atomic<std::uint64_t> queue_messages = 0;
  std::atomic<std::uint64_t> queue_bytes = 0;
};

struct Metrics {
  Metrics(std::size_t lane_count, std::size_t model_count) {
    for (std::size_t i = 0; i < lane_count; ++i) lanes.emplace_back(model_count);
  }

  std::deque<LaneMetrics> lanes;
  OutcomeCounts unrouted;  // Messages that named no known model.
  std::atomic<std::uint64_t> worker_restarts = 0;
};

}  // namespace laneway

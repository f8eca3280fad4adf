// Everything that the server counts. Recording and reading are atomic operations on memory that is
// allocated at load, so neither ever waits for the other.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "core/base/mutex.h"
#include "server/metrics/histogram.h"
#include "server/metrics/statistics.h"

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
  Histogram first_part{CoarseLatencyBounds()};
  Histogram between_parts{CoarseLatencyBounds()};
  Histogram batch_messages{BatchSizeBounds()};
  std::atomic<std::int64_t> busy_ns = 0;
  std::atomic<std::int64_t> paused_ns = 0;
  std::atomic<std::uint64_t> slices = 0;
  std::atomic<std::uint64_t> cut_operators = 0;
  std::atomic<std::uint64_t> graph_batches = 0;
  std::atomic<std::uint64_t> moved_down = 0;  // Out of this lane, by max_cost.
  std::atomic<std::uint64_t> split_batches = 0;
};

// All versions of one model, by lane.
using ModelMetrics = std::deque<RouteMetrics>;

struct LaneMetrics {
  std::atomic<std::uint64_t> queue_messages = 0;
  std::atomic<std::uint64_t> queue_bytes = 0;
  // Of the processes that wait at launch gates, summed.
  std::atomic<std::int64_t> process_paused_ns = 0;
  std::atomic<std::uint64_t> process_cut_operators = 0;
};

struct ConnectionMetrics {
  std::atomic<std::uint64_t> open = 0;
  std::atomic<std::uint64_t> memory = 0;
  std::atomic<std::uint64_t> refused = 0;  // By connections.max.
  std::atomic<std::uint64_t> shed = 0;     // By connections.memory.
  std::atomic<std::uint64_t> keep_warm_calls = 0;
};

class Metrics {
 public:
  explicit Metrics(std::size_t lane_count) : lanes(lane_count) {}

  // These last as long as the server, so counts survive a reload.
  ModelMetrics& Of(const std::string& model) {
    const MutexLock lock(mutex_);
    return models_.try_emplace(model, lanes.size()).first->second;
  }
  VersionStatistics& Of(const std::string& model, std::int64_t version) {
    const MutexLock lock(mutex_);
    return versions_[{model, version}];
  }

  // Every model that the server has had.
  [[nodiscard]] std::map<std::string, const ModelMetrics*> Models() const {
    const MutexLock lock(mutex_);
    std::map<std::string, const ModelMetrics*> models;
    for (const auto& [name, metrics] : models_) models.emplace(name, &metrics);
    return models;
  }

  std::deque<LaneMetrics> lanes;
  ConnectionMetrics connections;
  OutcomeCounts unrouted;  // Messages that named no known model.
  std::atomic<std::uint64_t> reloads_ok = 0;
  std::atomic<std::uint64_t> reloads_failed = 0;
  std::atomic<std::uint64_t> model_process_restarts = 0;
  std::atomic<int> neighbours = 0;  // Other processes on the GPU.

 private:
  mutable Mutex mutex_;  // Guards the maps, not what is in them.
  std::map<std::string, ModelMetrics> models_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<std::string, std::int64_t>, VersionStatistics> versions_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace laneway

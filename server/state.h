// What the parts of a running server share. Any thread may read it.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "core/channel/channel.h"
#include "core/clock.h"
#include "core/cores.h"
#include "server/catalog.h"
#include "server/orders.h"
#include "server/steering.h"

namespace laneway {

enum class WorkerPhase : std::uint8_t { kStarting, kReady, kLost };
inline constexpr std::array kWorkerPhaseNames = {"starting", "ready", "lost"};

// One place in the pool. It outlives the processes that fill it.
struct WorkerSeat {
  WorkerSeat(std::optional<std::size_t> own_lane, Channel shared)
      : lane(own_lane), channel(std::move(shared)) {}

  [[nodiscard]] bool Serves(std::size_t which) const { return lane.value_or(which) == which; }

  const std::optional<std::size_t> lane;  // Nothing if it serves them all.
  const Channel channel;
  std::atomic<WorkerPhase> phase = WorkerPhase::kStarting;
  std::atomic<int> pid = 0;
  std::atomic<int> sms = 0;       // That the driver granted the process.
  std::atomic<bool> mps = false;  // Whether it has proved to be an MPS client.
  std::atomic<std::uint64_t> restarts = 0;
};

class ServerState {
 public:
  static absl::StatusOr<std::unique_ptr<ServerState>> Make(Config settings);

  // Whether every lane has a worker, and the server is not stopping.
  [[nodiscard]] bool ready() const;
  [[nodiscard]] bool ModelReady(const Catalog& catalog, std::size_t model) const;
  [[nodiscard]] std::uint64_t DeviceMemoryUsed() const;

  [[nodiscard]] std::shared_ptr<const Catalog> catalog() const {
    const std::lock_guard lock(mutex_);
    return catalog_;
  }
  // Makes the `fresh` models ready, and the catalog current. One thread at a time.
  void Publish(Catalog next, std::span<const std::size_t> fresh = {});

  // Why the latest reload failed; empty if it did not.
  [[nodiscard]] std::string reload_error() const;
  void RecordReload(const absl::Status& end);

  // What only a restart changes. The catalog has the models, the rules and the lanes' limits.
  const Config config;
  const bool polling = config.polling.value_or(UsableCores() >= kCoresToPoll);
  const TimePoint started = Clock::now();
  std::deque<WorkerSeat> workers;  // Those of the most urgent lane first.
  Metrics metrics;
  mutable Steering steering;  // Use it only once a catalog is `loaded`.
  mutable ModelOrders orders;
  std::atomic<int> neighbours = 0;  // Other processes on the GPU.
  std::atomic<bool> draining = false;

 private:
  explicit ServerState(Config fixed) : config(std::move(fixed)), metrics(config.lanes.size()) {}
  [[nodiscard]] bool HasWorker(std::size_t lane) const;

  mutable std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<const Catalog> catalog_;
  std::string reload_error_;
};

std::string NeighbourWarning(int count);

// What was chosen for the user, or has no effect, for a model that is loaded.
std::vector<std::string> NotesOn(const ServerState& state, const Catalog& catalog,
                                 std::size_t model);

}  // namespace laneway

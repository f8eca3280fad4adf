// Finds workers that still run, but must be ended.
#pragma once

#include <optional>
#include <string>

#include "server/models/catalog.h"
#include "server/workers/worker_instance.h"

namespace laneway {

struct WorkerFault {
  std::string cause;
  std::optional<std::size_t> overrun_lane;
  bool damage = false;  // Whether the worker's own code did it.
};

// One for each worker. It is given the time, and reads only what the lanes have published.
class Watchdog {
 public:
  // How long a worker's heartbeat may stop before the worker counts as stalled, and as frozen.
  static constexpr Duration kStalledAfter = std::chrono::milliseconds(400);
  static constexpr Duration kFrozenAfter = std::chrono::seconds(3);

  // Whether the worker has frozen, overrun a model's execution limit, or damaged its channel.
  std::optional<WorkerFault> Check(const WorkerInstance& worker, const Catalog& catalog,
                                   TimePoint now);
  // As of the last check.
  [[nodiscard]] bool stalled() const { return silence_ >= kStalledAfter; }
  // Whether the GPU has held the batches of the first lane and of a later one for as long. After a
  // trap the driver can take seconds to report the fault, and the heartbeat goes on meanwhile.
  [[nodiscard]] bool stuck() const { return stuck_; }

 private:
  void Listen(const WorkerInstance& worker, TimePoint now);
  int WatchTurns(const WorkerInstance& worker, TimePoint now);

  std::uint32_t collected_ = 0;  // Over all lanes.
  TimePoint last_progress_;
  std::uint32_t heartbeat_ = 0;
  Duration silence_{};
  bool stuck_ = false;
  TimePoint last_check_;
  // A new model's warm-up in a lane, which may hold up the batches that follow it there.
  struct WarmUpTime {
    SlotReservation reservation;
    TimePoint began;
    TimePoint ended;
  };
  std::array<WarmUpTime, kMaxLanes> warm_ups_{};
};

}  // namespace laneway

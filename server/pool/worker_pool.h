// The processes in the seats: starts them, talks to them, and notices and ends the broken ones.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "server/pool/dispatcher.h"
#include "server/pool/mps/daemon.h"
#include "server/pool/worker_process.h"

namespace laneway {

// Workers that went together.
struct Loss {
  std::vector<std::size_t> seats;
  std::string cause;
  std::vector<Suspect> suspects;
  bool from_outside = false;
};

// For the supervisor's thread only. Whenever it waits it also patrols, so that one worker's slow
// load never hides another's loss. Every wait ends as CANCELLED once `stop` is readable.
class WorkerPool {
 public:
  WorkerPool(ServerState& state, Dispatcher& dispatcher, int stop)
      : state_(state), dispatcher_(dispatcher), stop_(stop), workers_(state.workers.size()) {}

  // Under mps: gets the daemon, and has a trial client describe the whole device.
  absl::Status OpenMps(DeviceReport& device);

  // Starts the seat's worker, and waits until it has loaded. A failure is a loss.
  absl::StatusOr<WorkerReport> Start(std::size_t seat, WorkerSetup setup);
  // Lets the worker that has started take batches.
  void Resume(std::size_t seat);
  [[nodiscard]] bool running(std::size_t seat) const { return workers_[seat].has_value(); }

  absl::StatusOr<ModelReport> Ask(std::size_t seat, const Chore& chore);

  // Returns when `fd` is readable, a worker is lost, or a moment has passed.
  absl::Status Patrol(int fd = -1, Duration limit = kPatrolPeriod);
  // Patrols until `done`. It fails if the seat's worker is lost first, or takes too long.
  absl::Status Await(std::size_t seat, absl::FunctionRef<bool()> done, int fd = -1);

  // Ends the seat's worker, and under mps all the others. With no `trouble`, it has gone by itself.
  void Lose(std::size_t seat, const std::optional<Trouble>& trouble);
  // Ends them all. Batches that are not finished within `grace` fail.
  void StopAll(Duration grace);

  std::vector<Loss> TakeLosses() { return std::exchange(losses_, {}); }

 private:
  static constexpr Duration kPatrolPeriod = std::chrono::milliseconds(100);

  absl::StatusOr<WorkerReport> Launch(std::size_t seat, const WorkerSetup& setup,
                                      const std::optional<MpsClient>& client);
  absl::Status CheckDevice(const DeviceReport& device) const;
  [[nodiscard]] std::string MpsExplanation() const;
  [[nodiscard]] std::vector<Suspect> WhoWasLoading(std::size_t seat) const;
  [[nodiscard]] std::string WhatIsLoading(std::size_t seat) const;
  void Dismiss(std::size_t seat);
  WorkerProcess::End End(std::size_t seat, TimePoint deadline);

  ServerState& state_;
  Dispatcher& dispatcher_;
  const int stop_;
  std::optional<MpsDaemon> daemon_;  // Outlives its clients below.
  DeviceReport whole_device_;
  std::vector<std::optional<WorkerProcess>> workers_;  // By seat.
  std::optional<std::size_t> talking_to_;              // Its last frame is read before its loss.
  bool doing_chore_ = false;
  std::vector<Loss> losses_;
};

}  // namespace laneway

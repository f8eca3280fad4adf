// Keeps a worker running.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include "server/pool/dispatcher.h"
#include "server/pool/worker_process.h"
#include "server/state.h"

namespace laneway {

// Starts a worker on a thread of its own, and replaces a lost one, with back-off. It tells the
// dispatcher and the state of each change. A first worker that fails to load is not replaced.
class Supervisor {
 public:
  // Called once, on the supervisor's thread, with how the first worker's loading ended.
  using OnLoaded = std::function<void(const absl::Status&)>;

  Supervisor(ServerState& state, Dispatcher& dispatcher, OnLoaded on_loaded);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { Stop(Duration::zero()); }

  // Ends the worker. Batches that it does not finish within `grace` fail.
  void Stop(Duration grace);

 private:
  void Run(const OnLoaded& on_loaded);
  absl::Status StartWorker();
  void Lose(const absl::Status& cause);

  ServerState& state_;
  Dispatcher& dispatcher_;
  Fd stop_;  // An eventfd.
  std::atomic<Duration> grace_{};
  std::optional<WorkerProcess> worker_;
  std::jthread thread_;
};

}  // namespace laneway

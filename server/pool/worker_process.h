// One run of laneway-worker.
#pragma once

#include <absl/status/statusor.h>

#include "core/channel/messages.h"
#include "core/process.h"
#include "server/state.h"

namespace laneway {

// What a worker for this server is told.
WorkerSetup SetupFor(const ServerState& state);

// Destroying it kills the process.
class WorkerProcess {
 public:
  // Returns once the process has its setup; it then loads its models.
  static absl::StatusOr<WorkerProcess> Start(const WorkerSetup& setup, const Channel& channel);

  // Waits for the loading, but no longer than a limit, or than `interrupt` stays unreadable.
  absl::StatusOr<WorkerReport> AwaitReport(int interrupt);
  // Waits until the worker goes, and says how; or returns OK once `interrupt` is readable.
  absl::Status AwaitLoss(int interrupt);
  // Lets it finish its work in flight, and kills it after `grace`.
  void Stop(Duration grace);

  [[nodiscard]] int pid() const { return process_.pid(); }

 private:
  WorkerProcess(ChildProcess process, Fd socket)
      : process_(std::move(process)), socket_(std::move(socket)) {}
  absl::Status Mourn();

  ChildProcess process_;
  Fd socket_;
};

}  // namespace laneway

// One run of laneway-worker.
#pragma once

#include <absl/status/statusor.h>

#include "core/channel/channel.h"
#include "core/channel/messages.h"
#include "core/process.h"

namespace laneway {

// Destroying it kills the process.
class WorkerProcess {
 public:
  // Returns once the process has its setup; it then loads its models, and sends its report.
  // `options` may add to its environment and descriptors.
  static absl::StatusOr<WorkerProcess> Start(const WorkerSetup& setup, const Channel& channel,
                                             ChildProcess::Options options = {});

  [[nodiscard]] int pid() const { return process_.pid(); }
  [[nodiscard]] int socket() const { return socket_.get(); }
  // Whether it has ended, or is ending, by itself.
  [[nodiscard]] bool IsGone() const;

  // Tells it to finish its work in flight, and exit.
  void Dismiss() { socket_ = Fd(); }
  // True once it has.
  [[nodiscard]] bool AwaitExit(TimePoint deadline) const;

  struct End {
    std::string how;            // "the worker was killed by signal 6 (Aborted)"
    bool from_outside = false;  // By SIGKILL, which no fault of a model's raises.
    bool faulted = false;       // It found the device lost.
  };
  // Kills it if it still runs.
  End Reap();

 private:
  WorkerProcess(ChildProcess process, Fd socket, const Channel& channel)
      : process_(std::move(process)), socket_(std::move(socket)), channel_(&channel) {}

  ChildProcess process_;
  Fd socket_;
  const Channel* channel_;
};

}  // namespace laneway

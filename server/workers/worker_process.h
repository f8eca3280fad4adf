// One run of laneway-worker, and what starts it.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>

#include "core/ipc/channel.h"
#include "core/ipc/gate_signal.h"
#include "core/ipc/messages.h"
#include "core/mps/daemon.h"
#include "server/config/config.h"

namespace laneway {

// Destroying it kills the process.
class WorkerProcess {
 public:
  struct Exit {
    std::string how;            // "the worker was killed by signal 6 (Aborted)"
    bool from_outside = false;  // By someone else's SIGKILL, which no fault of a model's raises.
    bool faulted = false;       // It found the device lost.
    std::optional<std::size_t> lane;  // Whose thread crashed, if that is known.
  };

  virtual ~WorkerProcess() = default;

  [[nodiscard]] virtual int pid() const = 0;
  [[nodiscard]] virtual int socket() const = 0;
  // Whether it has ended, or is ending, by itself.
  [[nodiscard]] virtual bool IsGone() const = 0;
  [[nodiscard]] virtual bool IsBeingDebugged() const = 0;
  // Whether the host's memory has room for another process of this one's size.
  [[nodiscard]] virtual bool HostHasRoomForCopy() const = 0;

  // The next two give nothing until the worker has begun to answer. ABORTED means that it is gone,
  // and FAILED_PRECONDITION that it reports a failure of its own.
  virtual std::optional<absl::StatusOr<WorkerReport>> TakeReport() = 0;
  virtual std::optional<absl::StatusOr<ModelReport>> TakeReply() = 0;
  virtual void Send(const ModelCommand& command) = 0;

  // Tells it to finish its work in flight, and exit.
  virtual void Dismiss() = 0;
  virtual void Kill() = 0;
  // What a worker that is gone said of its own end. That is known at once, while the driver can
  // take seconds to let the process exit.
  [[nodiscard]] virtual std::optional<Exit> AnnouncedExit() const = 0;
  // Nothing while it still runs.
  virtual std::optional<Exit> Reap() = 0;
};

class WorkerLauncher {
 public:
  virtual ~WorkerLauncher() = default;

  // The process then loads its models, and sends its report. It must not outlive `channel`.
  virtual absl::StatusOr<std::unique_ptr<WorkerProcess>> Launch(
      const WorkerSetup& setup, const Channel& channel, const std::optional<MpsClient>& client) = 0;
  // What to add to the error of a worker that did not reach its device. It may be empty.
  [[nodiscard]] virtual std::string ExplainDeviceFailure() const = 0;
};

// Starts real processes, and holds the MPS daemon for them. It must outlive them.
class ProcessLauncher final : public WorkerLauncher {
 public:
  ProcessLauncher(const Config& config, const GateSignal& gates) : config_(config), gates_(gates) {}

  absl::StatusOr<std::unique_ptr<WorkerProcess>> Launch(
      const WorkerSetup& setup, const Channel& channel,
      const std::optional<MpsClient>& client) override;
  [[nodiscard]] std::string ExplainDeviceFailure() const override;

  // Until this is called, the processes have no launch gates.
  void GateThrough(std::string socket) { gate_socket_ = std::move(socket); }
  // `serve` gets the server's end of the socket on which a process calls other models.
  void ServeCallsWith(std::function<void(Fd)> serve) { serve_calls_ = std::move(serve); }

 private:
  void AddGates(const WorkerSetup& setup, ChildProcess::Options& options) const;

  const Config& config_;
  const GateSignal& gates_;
  std::string gate_socket_;
  std::function<void(Fd)> serve_calls_;
  std::optional<MpsDaemon> daemon_;
};

}  // namespace laneway

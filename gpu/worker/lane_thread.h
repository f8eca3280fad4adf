// The thread of one lane.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <functional>
#include <future>
#include <stop_token>
#include <thread>

#include "core/base/linger.h"
#include "core/ipc/channel.h"
#include "gpu/worker/execution_context.h"

namespace laneway {

// Drives the lane's execution context. Destroying it waits until no batch is in flight.
class LaneThread {
 public:
  struct Options {
    Placements placements;
    const Channel& channel;
    ModelTable& models;
    std::size_t lane = 0;
    bool polls = false;  // Whether to spin while traffic flows.
    // Called on the thread when the device is lost. The lane answers nothing more.
    std::function<void(const absl::Status&)> on_fault;
  };

  explicit LaneThread(Options options);

  // Runs `task` on the thread, when no batch is in flight, and waits for it. Batches go first, but
  // not for ever. One caller at a time.
  absl::Status Run(const std::function<absl::Status(ExecutionContext&)>& task);

  [[nodiscard]] CaptureThread& captures() { return captures_; }

 private:
  using Task = std::packaged_task<absl::Status(ExecutionContext&)>;

  absl::Status Serve(ExecutionContext& context, const std::stop_token& stop);
  void RunTask(ExecutionContext& context);
  void Idle(const ExecutionContext& context, const std::stop_token& stop);

  const Options options_;
  LaneMailbox& mailbox_;
  Linger linger_;
  std::atomic<Task*> task_ = nullptr;
  std::atomic<TimePoint> task_due_;
  CaptureThread captures_;
  std::jthread thread_;
};

}  // namespace laneway

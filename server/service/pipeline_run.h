// One message's way through the steps of a pipeline.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/mutex.h"
#include "server/lanes/dispatcher.h"
#include "server/models/pipeline.h"

namespace laneway {

// Each step is a message in the lane of the whole. The first to be submitted passes the queue's
// bounds for all of them. The whole is answered once no step is left in the lane.
//
// A step that streams is paused after each part, until the steps that follow it have run on that
// part and the whole can take another.
class PipelineRun : public std::enable_shared_from_this<PipelineRun> {
 public:
  // `under_way` counts this run until `whole` has been answered.
  PipelineRun(Message& whole, Dispatcher& dispatcher, ControlLoop& control,
              std::atomic<int>& under_way);

  // Does all that can be done now. Call it to begin, and when the whole has been cancelled or is
  // no longer paused. Any thread may, at any time; the caller keeps the run alive.
  void Advance();

 private:
  class StepMessage;
  enum class State : std::uint8_t { kWaiting, kRunning, kDone };
  // It is done with no lock held, and by one thread at a time.
  using Action = std::function<void()>;

  struct Failure {
    Outcome outcome;
    absl::Status status;
  };

  void OnOutputs(const StepMessage& step, const Tensors& outputs, const BatchTimes& times,
                 bool last);
  void OnFailure(const StepMessage& step, Failure failure);

  // Empty if there is nothing to do.
  Action NextAction() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Action StopSteps() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Action BeginStep(std::size_t index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BeginPart() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Action SendOutputs(bool last) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Store(std::size_t step, Inputs outputs) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PublishHeldBytes() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[nodiscard]] absl::Status CheckOutputs(const Inputs& outputs) const;

  Message& whole_;
  Dispatcher& dispatcher_;
  ControlLoop& control_;
  std::atomic<int>& under_way_;
  const std::shared_ptr<const Pipeline> pipeline_;
  const std::uint64_t input_bytes_;

  Mutex mutex_;
  std::vector<InputData> tensors_ ABSL_GUARDED_BY(mutex_);
  std::vector<State> states_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<StepMessage>> running_ ABSL_GUARDED_BY(mutex_);
  std::deque<Inputs> parts_ ABSL_GUARDED_BY(mutex_);  // Those whose steps have yet to begin.
  std::optional<Failure> failure_ ABSL_GUARDED_BY(mutex_);
  // When the first step began, and the steps' compute time since the last outputs were sent.
  BatchTimes times_ ABSL_GUARDED_BY(mutex_) = {TimePoint::max()};
  bool admitted_ ABSL_GUARDED_BY(mutex_) = false;
  bool in_part_ ABSL_GUARDED_BY(mutex_) = false;
  bool advancing_ ABSL_GUARDED_BY(mutex_) = false;
  bool answered_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace laneway

#include "server/service/pipeline_run.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/service/named_sizes.h"
#include "server/service/validation.h"

namespace laneway {
namespace {

Tensors ViewsOf(Inputs& owned) {
  Tensors views;
  for (InputData& tensor : owned) {
    const absl::string_view bytes = tensor.data.Flatten();
    views.push_back({tensor.shape, {bytes.data(), bytes.size()}, tensor.absent});
  }
  return views;
}

// Adds or removes a batch dimension of 1, if the tensor then has the shape that is wanted.
void FitRank(ShapeView wanted, InputData& tensor) {
  Shape shape = tensor.shape;
  if (shape.size() + 1 == wanted.size()) {
    shape.insert(shape.begin(), 1);
  } else if (shape.size() == wanted.size() + 1 && shape[0] == 1) {
    shape.erase(shape.begin());
  }
  if (ShapeMatches(wanted, shape)) tensor.shape = std::move(shape);
}

}  // namespace

// It counts in its model's statistics. The lane's outcomes and latencies count only the whole.
class PipelineRun::StepMessage final : public Message {
 public:
  StepMessage(std::shared_ptr<PipelineRun> run, std::size_t index)
      : run_(std::move(run)), index_(index) {}

  [[nodiscard]] std::size_t index() const { return index_; }

  void Succeed(const Tensors& outputs, const BatchTimes& times) override {
    if (const absl::Status status = CheckNamedSizes(config().spec, inputs, outputs); !status.ok()) {
      Fail(OutcomeOf(status), status);
      return;
    }
    const TimePoint now = Clock::now();
    entry().statistics->CountSuccess(report().rows_independent ? rows() : 1, now - received,
                                     std::max(times.started - received, Duration::zero()),
                                     times.compute, now);
    // The run lets go of this message, which may be all that holds the run.
    run_->shared_from_this()->OnOutputs(*this, outputs, times, /*last=*/true);
  }

  void Fail(Outcome outcome, const absl::Status& status) override {
    entry().statistics->CountFailure(Clock::now() - received);
    const std::string context =
        Cat("pipeline ", run_->whole_.config().spec.name, ", step ", config().spec.name);
    run_->shared_from_this()->OnFailure(*this, {outcome, WithContext(status, context)});
  }

  absl::Status WritePart(const Tensors& outputs, const BatchTimes& times) override {
    LANEWAY_RETURN_IF_ERROR(CheckNamedSizes(config().spec, inputs, outputs));
    run_->OnOutputs(*this, outputs, times, /*last=*/false);
    return absl::OkStatus();
  }

  [[nodiscard]] bool WaitsForEarlierReply() const override {
    return run_->whole_.WaitsForEarlierReply();
  }

 private:
  const std::shared_ptr<PipelineRun> run_;
  const std::size_t index_;
};

PipelineRun::PipelineRun(Message& whole, Dispatcher& dispatcher, ControlLoop& control,
                         std::atomic<int>& under_way)
    : whole_(whole),
      dispatcher_(dispatcher),
      control_(control),
      under_way_(under_way),
      pipeline_(whole.entry().pipeline),
      input_bytes_(TotalBytes(whole.inputs)),
      tensors_(whole.inputs.begin(), whole.inputs.end()),
      running_(pipeline_->steps.size()) {
  ++under_way_;
  tensors_.resize(pipeline_->tensor_count, {.absent = true});
  for (const Pipeline::Step& step : pipeline_->steps) {
    states_.push_back(step.per_part ? State::kDone : State::kWaiting);
    if (const absl::Status ready = CheckInService(*whole.catalog, step.model); !ready.ok()) {
      failure_ = {OutcomeOf(ready), WithContext(ready, "pipeline " + whole.config().spec.name)};
    }
  }
}

void PipelineRun::Advance() {
  for (bool first = true;; first = false) {
    Action action;
    {
      const MutexLock lock(mutex_);
      if (first && advancing_) return;  // That thread will find what has changed.
      action = NextAction();
      advancing_ = action != nullptr;
    }
    if (!action) return;
    action();
  }
}

void PipelineRun::OnOutputs(const StepMessage& step, const Tensors& outputs,
                            const BatchTimes& times, bool last) {
  const std::size_t index = step.index();
  Inputs copies(outputs.size(), {.absent = true});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].absent || !pipeline_->steps[index].outputs[i]) continue;
    copies[i] = {outputs[i].shape, absl::Cord(std::string(outputs[i].data))};
  }
  {
    const MutexLock lock(mutex_);
    times_ = {std::min(times_.started, times.started), times_.compute + times.compute};
    if (index != pipeline_->stream) {
      Store(index, std::move(copies));
    } else if (!last || !std::ranges::all_of(outputs, &TensorData::absent)) {
      parts_.push_back(std::move(copies));
      running_[index]->paused = true;
    }
    if (last) {
      states_[index] = State::kDone;
      running_[index].reset();
    }
  }
  Advance();
}

void PipelineRun::OnFailure(const StepMessage& step, Failure failure) {
  {
    const MutexLock lock(mutex_);
    if (!failure_) failure_ = std::move(failure);
    running_[step.index()].reset();
  }
  Advance();
}

void PipelineRun::Store(std::size_t step, Inputs outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Pipeline::Tensor& tensor = pipeline_->steps[step].outputs[i];
    if (tensor) tensors_[*tensor] = std::move(outputs[i]);
  }
  PublishHeldBytes();
}

// Whichever step ends last sends and frees them all, which is no work for a polling thread.
void PipelineRun::PublishHeldBytes() {
  std::uint64_t bytes = 0;
  for (const InputData& tensor : tensors_) bytes += tensor.data.size();
  for (const std::shared_ptr<StepMessage>& step : running_) {
    if (step) step->pipeline_bytes = bytes;
  }
}

PipelineRun::Action PipelineRun::NextAction() {
  if (answered_) return nullptr;
  if (failure_ || whole_.cancelled) return StopSteps();
  if (!in_part_ && !parts_.empty()) BeginPart();
  const std::span<const State> states = states_;
  const auto done = [states](std::size_t step) { return states[step] == State::kDone; };
  bool busy = false;  // With any step but the one that streams.
  for (std::size_t i = 0; i < states.size(); ++i) {
    if (states[i] == State::kWaiting && std::ranges::all_of(pipeline_->steps[i].after, done)) {
      return BeginStep(i);
    }
    busy = busy || (!done(i) && i != pipeline_->stream);
  }
  if (busy) return nullptr;
  if (std::exchange(in_part_, false)) return SendOutputs(/*last=*/false);
  if (!pipeline_->stream || done(*pipeline_->stream)) return SendOutputs(/*last=*/true);
  const std::shared_ptr<StepMessage> stream = running_[*pipeline_->stream];
  if (whole_.paused || !stream->paused.exchange(false)) return nullptr;
  return [this, stream] { dispatcher_.Resume(*stream); };
}

PipelineRun::Action PipelineRun::StopSteps() {
  bool any = false;
  for (const std::shared_ptr<StepMessage>& step : running_) {
    if (step && !step->cancelled.exchange(true)) return [this, step] { dispatcher_.Cancel(*step); };
    any = any || step;
  }
  if (any) return nullptr;
  Release();
  return [this, failure = whole_.cancelled ? std::nullopt : failure_] {
    failure ? whole_.Fail(failure->outcome, failure->status) : FailAbandoned(whole_, Clock::now());
    --under_way_;
  };
}

void PipelineRun::BeginPart() {
  Store(*pipeline_->stream, std::move(parts_.front()));
  parts_.pop_front();
  for (std::size_t i = 0; i < states_.size(); ++i) {
    if (pipeline_->steps[i].per_part) states_[i] = State::kWaiting;
  }
  in_part_ = true;
}

PipelineRun::Action PipelineRun::BeginStep(std::size_t index) {
  const Pipeline::Step& plan = pipeline_->steps[index];
  const auto step = std::make_shared<StepMessage>(shared_from_this(), index);
  step->catalog = whole_.catalog;
  step->model = plan.model;
  step->lane = whole_.lane;
  bool complete = true;
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    step->inputs.push_back(plan.inputs[i] ? tensors_[*plan.inputs[i]] : InputData{.absent = true});
    if (pipeline_->fits_ranks) FitRank(step->report().inputs[i].shape, step->inputs[i]);
    complete = complete && (!step->inputs[i].absent || step->report().inputs[i].optional);
  }
  // A part may leave outputs out, and the steps that need those then leave out their own.
  if (plan.per_part && (!complete || std::ranges::all_of(step->inputs, &InputData::absent))) {
    Store(index, Inputs(plan.outputs.size(), {.absent = true}));
    states_[index] = State::kDone;
    return [] {};
  }
  if (step->report().takes_parameters) step->parameters = whole_.parameters;
  step->id_as_json = whole_.id_as_json;
  const bool later = std::exchange(admitted_, true);
  step->admitted = later || whole_.admitted;
  step->received = later ? Clock::now() : whole_.received;
  step->head_start = step->received - whole_.received;
  // The whole has met its queue timeout once its first step has.
  step->queue_timeout = later ? whole_.catalog->config.load_limit : whole_.queue_timeout;
  step->deadline = whole_.deadline;
  step->slow_to_answer = whole_.slow_to_answer;
  step->ends_message = index == pipeline_->stream.value_or(states_.size() - 1);
  states_[index] = State::kRunning;
  running_[index] = step;
  PublishHeldBytes();
  return [this, step] {
    absl::Status status = ValidateStep(step->inputs, step->report());
    if (status.ok() && step->has_batch_dimension()) {
      status = CheckRowsAgree(step->inputs, step->report());
    }
    if (status.ok()) status = CheckNamedSizes(step->config().spec, step->inputs);
    status.ok() ? dispatcher_.Submit(*step) : step->Fail(OutcomeOf(status), status);
  };
}

absl::Status PipelineRun::CheckOutputs(const Inputs& outputs) const {
  for (std::size_t i = 0; i < outputs.size() && !whole_.report().any_output_shapes; ++i) {
    const TensorSpec& spec = whole_.report().outputs[i];
    if (outputs[i].absent || ShapeMatches(spec.shape, outputs[i].shape)) continue;
    return absl::InternalError(Cat("output ", Quote(spec.name), " is ",
                                   FormatShape(outputs[i].shape), ", and is declared ",
                                   FormatShape(spec.shape)));
  }
  const std::uint64_t limit = whole_.catalog->config.max_message;
  if (TotalBytes(outputs) <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("the outputs are larger than max_message, ", FormatBytes(limit)));
}

PipelineRun::Action PipelineRun::SendOutputs(bool last) {
  const bool ends_stream = last && pipeline_->stream;
  Inputs outputs;
  for (const std::size_t tensor : pipeline_->outputs) {
    outputs.push_back(ends_stream ? InputData{.absent = true} : tensors_[tensor]);
    if (pipeline_->fits_ranks && !whole_.report().any_output_shapes) {
      FitRank(whole_.report().outputs[outputs.size() - 1].shape, outputs.back());
    }
  }
  if (const absl::Status status = CheckOutputs(outputs); !status.ok()) {
    failure_ = {OutcomeOf(status), WithContext(status, "pipeline " + whole_.config().spec.name)};
    return StopSteps();
  }
  const BatchTimes times = times_;
  times_.compute = {};
  if (!ends_stream) control_.RecordCost(whole_.lane, whole_.model, input_bytes_, times.compute);
  if (last) Release();
  return [this, outputs = std::move(outputs), times, last]() mutable {
    if (last) {
      whole_.Succeed(ViewsOf(outputs), times);
      --under_way_;
    } else if (const absl::Status sent = whole_.WritePart(ViewsOf(outputs), times); !sent.ok()) {
      const MutexLock lock(mutex_);
      if (!failure_) failure_ = {OutcomeOf(sent), sent};
    }
  };
}

// A client may be slow to read its answer, and its sink keeps this run meanwhile.
void PipelineRun::Release() {
  answered_ = true;
  tensors_.clear();
  parts_.clear();
}

}  // namespace laneway

#include "gpu/worker/executor.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "core/status.h"
#include "core/text.h"

namespace laneway {

absl::StatusOr<Executor::Prepared> Executor::Add(const Model& model) {
  Loaded& loaded = models_.emplace_back();
  LANEWAY_ASSIGN_OR_RETURN(loaded.instance, ModelInstance::Make(model, device_.lane()));
  if (device_.lane().device != LANEWAY_CUDA) {
    Prepared prepared;  // Nothing there loads lazily by shape, so the smallest will do.
    LANEWAY_RETURN_IF_ERROR(PrepareBucket(loaded, 1, model.lengths().front(), prepared));
    return prepared;
  }
  Prepared prepared{.eager_reason = model.why_not_capturable()};
  // Largest first, so that graphs which share a memory pool reuse the first one's blocks. The first
  // bucket from the other end that holds a batch is then the smallest in both ways.
  for (auto rows = model.batches().rbegin(); rows != model.batches().rend(); ++rows) {
    for (auto length = model.lengths().rbegin(); length != model.lengths().rend(); ++length) {
      LANEWAY_RETURN_IF_ERROR(PrepareBucket(loaded, *rows, *length, prepared));
    }
  }
  std::ranges::reverse(loaded.buckets);
  prepared.graphs = static_cast<int>(loaded.buckets.size());
  if (loaded.buckets.empty() && prepared.eager_reason.empty()) {
    prepared.eager_reason =
        prepared.warm_up.ok() ? "no bucket fits within max_message" : "its warm-up failed";
  }
  return prepared;
}

absl::Status Executor::PrepareBucket(Loaded& loaded, std::int64_t rows, std::int64_t length,
                                     Prepared& prepared) {
  absl::StatusOr<Places> inputs =
      SampleInputs(loaded.instance->model(), rows, length, channel_.slot_bytes());
  absl::StatusOr<BatchPlan> plan =
      inputs.ok() ? PlanBatch(*loaded.instance, *std::move(inputs), channel_.slot_bytes())
                  : inputs.status();
  if (!plan.ok()) {
    // A bucket that no slot holds is no fault of the model's.
    if (!absl::IsResourceExhausted(plan.status())) prepared.warm_up.Update(plan.status());
    return absl::OkStatus();
  }
  Bucket bucket{.plan = *std::move(plan)};
  // Eagerly first: libraries set themselves up on first use, which capture forbids.
  absl::Status verdict;
  LANEWAY_RETURN_IF_ERROR(RunZeros({0, *loaded.instance, bucket.plan}, nullptr, verdict));
  prepared.warm_up.Update(verdict);
  if (!verdict.ok() || device_.lane().device != LANEWAY_CUDA || !prepared.eager_reason.empty()) {
    return absl::OkStatus();
  }
  for (std::uint32_t slot = 0; slot < kSlotsPerLane; ++slot) {
    const Job job{slot, *loaded.instance, bucket.plan};
    absl::StatusOr<std::unique_ptr<Graph>> graph = device_.Capture(job);
    if (!graph.ok()) {
      prepared.eager_reason = OneLine(Cat("capture failed: ", graph.status().message()));
      loaded.buckets.clear();
      return absl::OkStatus();
    }
    bucket.graphs.at(slot) = *std::move(graph);
    LANEWAY_RETURN_IF_ERROR(RunZeros(job, bucket.graphs.at(slot).get(), verdict));
  }
  loaded.buckets.push_back(std::move(bucket));
  return absl::OkStatus();
}

absl::Status Executor::RunZeros(const Job& job, const Graph* graph, absl::Status& verdict) {
  std::memset(channel_.slot(lane_, job.slot).inputs.data(), 0, EndOf(job.plan.inputs));
  verdict = Launch(job, graph);
  for (;; std::this_thread::yield()) {
    LANEWAY_ASSIGN_OR_RETURN(const std::optional<Duration> done, device_.Poll(job.slot));
    if (done) break;
  }
  verdict.Update(Refusal(job.slot, job.instance.model()));
  return absl::OkStatus();
}

absl::Status Executor::Launch(const Job& job, const Graph* graph) {
  Feedback& feedback = device_.feedback(job.slot);
  feedback.refused = 0;
  LanewayExtent* actual = feedback.actual.data();
  for (const TensorPlace& bound : job.plan.outputs) {
    *actual++ = {HandlerShape(bound.shape()), bound.bytes};
  }
  return device_.Launch(job, graph);
}

void Executor::Start(std::uint32_t slot) {
  const Slot memory = channel_.slot(lane_, slot);
  const Loaded& loaded = models_.at(memory.order.model);
  Running& running = running_.at(slot);
  running.model = &loaded.instance->model();
  running.launched = Clock::now();
  running.ran = nullptr;
  const auto inputs = std::span(memory.order.inputs).first(running.model->declared().inputs.size());
  absl::StatusOr<BatchPlan> plan =
      PlanBatch(*loaded.instance, Places(inputs.begin(), inputs.end()), channel_.slot_bytes());
  running.verdict = plan.status();
  if (!plan.ok()) return;
  running.plan = *std::move(plan);
  running.ran = &running.plan;

  const Graph* graph = nullptr;
  const auto bucket = std::ranges::find_if(
      loaded.buckets, [&](const Bucket& each) { return FitsWithin(inputs, each.plan.inputs); });
  if (bucket != loaded.buckets.end()) {
    PadTensors(memory.inputs.data(), running.plan.inputs, bucket->plan.inputs);
    running.ran = &bucket->plan;
    graph = bucket->graphs.at(slot).get();
  }
  running.verdict = Launch({slot, *loaded.instance, *running.ran}, graph);
}

absl::StatusOr<bool> Executor::TryFinish(std::uint32_t slot) {
  Running& running = running_.at(slot);
  std::optional<Duration> compute = Duration::zero();
  if (running.ran != nullptr) {
    LANEWAY_ASSIGN_OR_RETURN(compute, device_.Poll(slot));
    if (!compute) return false;
  }
  if (running.verdict.ok()) running.verdict = Collect(slot, running);
  BatchResult& result = channel_.slot(lane_, slot).result;
  result.code = running.verdict.code();
  result.started = std::max(running.launched, last_finish_);
  result.compute = *compute;
  last_finish_ = Clock::now();
  if (!running.verdict.ok()) {
    result.error.at(running.verdict.message().copy(result.error.data(), result.error.size() - 1)) =
        0;
  }
  return true;
}

absl::Status Executor::Refusal(std::uint32_t slot, const Model& model) {
  if (device_.feedback(slot).refused == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(model.refusal());
}

// Takes the extents that the handler reported, less any padding.
absl::Status Executor::Collect(std::uint32_t slot, const Running& running) {
  const Slot memory = channel_.slot(lane_, slot);
  LANEWAY_RETURN_IF_ERROR(Refusal(slot, *running.model));
  const Feedback& feedback = device_.feedback(slot);
  const std::vector<TensorSpec>& specs = running.model->declared().outputs;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const TensorPlace& bound = running.ran->outputs[i];
    const LanewayExtent actual = feedback.actual.at(i);
    TensorPlace& place = memory.result.outputs.at(i) = bound;
    std::copy_n(actual.shape.dims, bound.rank, place.dims.begin());
    const absl::StatusOr<std::uint64_t> bytes = ByteSize(specs[i].type, place.shape());
    place.bytes = specs[i].type == DataType::kBytes ? actual.bytes : bytes.value_or(0);
    if (!bytes.ok() || place.bytes > bound.bytes || !FitsWithin({&place, 1}, {&bound, 1})) {
      return absl::InternalError(Cat("the handler gave output ", Quote(specs[i].name),
                                     " the shape ", FormatShape(place.shape()), " and ",
                                     place.bytes, " bytes, beyond its bounds, ",
                                     FormatShape(bound.shape()), " and ", bound.bytes));
    }
    Shape unpadded(place.rank);
    std::ranges::transform(place.shape(), running.plan.outputs[i].shape(), unpadded.begin(),
                           std::ranges::min);
    CropTensor(memory.outputs.data(), place, unpadded);
  }
  return absl::OkStatus();
}

}  // namespace laneway

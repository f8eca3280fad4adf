#include "gpu/worker/placed_model.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <thread>

#include "core/status.h"
#include "core/text.h"

namespace laneway {

absl::Status PlacedModel::Prepare(const Model& model, std::span<const std::int64_t> batches,
                                  const Channel& channel, std::size_t lane) {
  channel_ = &channel;
  lane_ = lane;
  LANEWAY_ASSIGN_OR_RETURN(instance_, ModelInstance::Make(model, device_->lane()));
  // Nothing on the cpu device loads lazily by shape, so the smallest will do.
  if (device_->lane().device != LANEWAY_CUDA) return PrepareBucket(1, model.lengths().front());
  eager_reason_ = model.why_not_capturable();
  // Largest first, so that graphs which share a memory pool reuse the first one's blocks. The first
  // bucket from the other end that holds a batch is then the smallest in both ways.
  for (auto rows = batches.rbegin(); rows != batches.rend(); ++rows) {
    for (auto length = model.lengths().rbegin(); length != model.lengths().rend(); ++length) {
      LANEWAY_RETURN_IF_ERROR(PrepareBucket(*rows, *length));
    }
  }
  std::ranges::reverse(buckets_);
  if (buckets_.empty() && eager_reason_.empty()) {
    eager_reason_ =
        verdict_on_zeros_.ok() ? "no bucket fits within max_message" : "its warm-up failed";
  }
  return absl::OkStatus();
}

absl::StatusOr<BatchPlan> PlacedModel::PlanZeros(std::int64_t rows, std::int64_t length) const {
  LANEWAY_ASSIGN_OR_RETURN(Places inputs,
                           SampleInputs(instance_->model(), rows, length, channel_->slot_bytes()));
  return PlanBatch(*instance_, std::move(inputs), channel_->slot_bytes());
}

absl::Status PlacedModel::PrepareBucket(std::int64_t rows, std::int64_t length) {
  absl::StatusOr<BatchPlan> plan = PlanZeros(rows, length);
  if (!plan.ok()) {
    // A bucket that no slot holds is no fault of the model's, nor is a size that it never named.
    const bool named = rows == 1 || std::ranges::count(instance_->model().batches(), rows) != 0;
    if (named && !absl::IsResourceExhausted(plan.status())) verdict_on_zeros_.Update(plan.status());
    return absl::OkStatus();
  }
  // Eagerly first: libraries set themselves up on first use, which capture forbids.
  absl::Status verdict;
  LANEWAY_RETURN_IF_ERROR(RunZeros({0, *instance_, *plan}, nullptr, verdict).status());
  verdict_on_zeros_.Update(verdict);
  if (!verdict.ok()) return absl::OkStatus();
  rows_run_.push_back(rows);
  if (device_->lane().device == LANEWAY_CUDA && eager_reason_.empty())
    return CaptureBucket({.plan = *std::move(plan)});
  LANEWAY_ASSIGN_OR_RETURN(const Duration warm, RunZeros({0, *instance_, *plan}, nullptr, verdict));
  warm_ups_.push_back({lane_, EndOf(plan->inputs), warm.count()});
  return absl::OkStatus();
}

absl::Status PlacedModel::CaptureBucket(Bucket bucket) {
  bucket.alone = Duration::max();
  for (std::uint32_t slot = 0; slot < kSlotsPerLane; ++slot) {
    const Job job{slot, *instance_, bucket.plan};
    ZeroInputs(job);
    absl::StatusOr<std::unique_ptr<Graph>> graph = device_->Capture(job);
    if (!graph.ok()) {
      eager_reason_ = OneLine(Cat("capture failed: ", graph.status().message()));
      buckets_.clear();
      return absl::OkStatus();
    }
    absl::Status verdict;
    // A graph's first replay is slower than the rest.
    for (int replay = 0; replay < (slot == 0 ? 3 : 1); ++replay) {
      LANEWAY_ASSIGN_OR_RETURN(const Duration time, RunZeros(job, graph->get(), verdict));
      bucket.alone = std::min(bucket.alone, time);
    }
    bucket.graphs.at(slot) = *std::move(graph);
  }
  warm_ups_.push_back({lane_, EndOf(bucket.plan.inputs), bucket.alone.count()});
  buckets_.push_back(std::move(bucket));
  return absl::OkStatus();
}

void PlacedModel::ZeroInputs(const Job& job) const {
  std::memset(channel_->slot(lane_, job.slot).inputs.data(), 0, EndOf(job.plan.inputs));
}

absl::StatusOr<Duration> PlacedModel::RunZeros(const Job& job, const Graph* graph,
                                               absl::Status& verdict) const {
  ZeroInputs(job);
  verdict = Launch(job, graph);
  for (;; std::this_thread::yield()) {
    LANEWAY_ASSIGN_OR_RETURN(const std::optional<DeviceTimes> done, device_->Poll(job.slot));
    if (!done) continue;
    verdict.Update(Refusal(job.slot));
    return done->compute;
  }
}

const PlacedModel::Bucket* PlacedModel::BucketFor(std::span<const TensorPlace> inputs) const {
  const auto found = std::ranges::find_if(
      buckets_, [&](const Bucket& each) { return FitsWithin(inputs, each.plan.inputs); });
  return found != buckets_.end() ? &*found : nullptr;
}

absl::Status PlacedModel::Launch(const Job& job, const Graph* graph) const {
  Feedback& feedback = device_->feedback(job.slot);
  feedback.refused = 0;
  LanewayExtent* actual = feedback.actual.data();
  for (const TensorPlace& bound : job.plan.outputs) {
    *actual++ = {HandlerShape(bound.shape()), bound.bytes};
  }
  return device_->Launch(job, graph);
}

absl::Status PlacedModel::Refusal(std::uint32_t slot) const {
  if (device_->feedback(slot).refused == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(instance_->model().refusal());
}

int PlacedModel::gates() const {
  int gates = 0;
  for (const Bucket& bucket : buckets_) gates += bucket.graphs.front()->gates;
  return gates;
}

std::vector<std::int64_t> PlacedModel::SliceSizes() const {
  std::set<std::int64_t> sizes(rows_run_.begin(), rows_run_.end());
  std::erase_if(sizes, [&](std::int64_t rows) {
    return !PlanZeros((rows + 1) / 2, instance_->model().lengths().front()).ok();
  });
  return {sizes.begin(), sizes.end()};
}

}  // namespace laneway

// A model in one placement of one lane: its instance, warm, and its graphs.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/channel/channel.h"
#include "gpu/worker/device.h"

namespace laneway {

// Only the lane's thread may make, use or destroy it.
class PlacedModel {
 public:
  struct Bucket {
    BatchPlan plan;
    std::array<std::unique_ptr<Graph>, kSlotsPerLane> graphs;
    Duration alone{};  // Its time on an idle device.
  };

  explicit PlacedModel(LaneDevice& device) : device_(&device) {}

  // Instantiates the model, and captures and runs each of its shape buckets, so that no module is
  // left to load while serving. It overwrites the lane's slots. `batches` ascend.
  absl::Status Prepare(const Model& model, std::span<const std::int64_t> batches,
                       const Channel& channel, std::size_t lane);

  [[nodiscard]] LaneDevice& device() const { return *device_; }
  [[nodiscard]] const ModelInstance& instance() const { return *instance_; }
  [[nodiscard]] const ModelReport& declared() const { return instance_->model().declared(); }

  // The smallest that holds these inputs; null if they must run eagerly.
  [[nodiscard]] const Bucket* BucketFor(std::span<const TensorPlace> inputs) const;
  [[nodiscard]] absl::Status Launch(const Job& job, const Graph* graph) const;
  // INVALID_ARGUMENT if a kernel refused the slot's complete job.
  [[nodiscard]] absl::Status Refusal(std::uint32_t slot) const;

  [[nodiscard]] int graphs() const { return static_cast<int>(buckets_.size()); }
  [[nodiscard]] int gates() const;
  [[nodiscard]] const std::string& eager_reason() const { return eager_reason_; }
  [[nodiscard]] const absl::Status& verdict_on_zeros() const { return verdict_on_zeros_; }
  [[nodiscard]] const std::vector<WarmUp>& warm_ups() const { return warm_ups_; }
  // The row counts that ran, but for those whose half the handler refuses: the even parts of a
  // message can be that small.
  [[nodiscard]] std::vector<std::int64_t> SliceSizes() const;

 private:
  [[nodiscard]] absl::StatusOr<BatchPlan> PlanZeros(std::int64_t rows, std::int64_t length) const;
  absl::Status PrepareBucket(std::int64_t rows, std::int64_t length);
  absl::Status CaptureBucket(Bucket bucket);
  void ZeroInputs(const Job& job) const;
  absl::StatusOr<Duration> RunZeros(const Job& job, const Graph* graph,
                                    absl::Status& verdict) const;

  LaneDevice* device_;
  const Channel* channel_ = nullptr;
  std::size_t lane_ = 0;
  std::unique_ptr<ModelInstance> instance_;
  std::vector<Bucket> buckets_;  // Smallest first.
  std::vector<std::int64_t> rows_run_;
  std::vector<WarmUp> warm_ups_;
  std::string eager_reason_;
  absl::Status verdict_on_zeros_;
};

}  // namespace laneway

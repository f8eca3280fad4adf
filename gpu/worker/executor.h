// Runs the batches of one lane, on whichever device.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <span>
#include <vector>

#include "core/channel/channel.h"
#include "gpu/worker/device.h"
#include "gpu/worker/placed_model.h"

namespace laneway {

// Only the lane's thread may make, use or destroy it, while it occupies the usual placement.
class Executor {
 public:
  Executor(Placements placements, const Channel& channel, std::size_t lane)
      : placements_(placements), channel_(channel), lane_(lane) {}

  // Prepares the next model in the first few placements, for these row counts. It overwrites the
  // lane's slots. The result tells how that went.
  absl::StatusOr<const PlacedModel*> Add(const Model& model, std::size_t placements,
                                         std::span<const std::int64_t> batches);

  // Starts the batch that the front end left in `slot`.
  void Start(std::uint32_t slot);

  // True once the batch is complete and its result, good or bad, is in the slot. It never blocks.
  // An error means that the device is lost.
  absl::StatusOr<bool> TryFinish(std::uint32_t slot);

 private:
  struct Running {
    const PlacedModel* model = nullptr;
    BatchPlan plan;                  // Of the batch as it came.
    const BatchPlan* ran = nullptr;  // That, or its bucket's; null if nothing was launched.
    const PlacedModel::Bucket* bucket = nullptr;
    absl::Status verdict;
    TimePoint launched;
  };

  void Start(std::uint32_t slot, const PlacedModel& model);
  absl::Status Collect(std::uint32_t slot, const Running& running);

  Placements placements_;
  const Channel& channel_;
  std::size_t lane_;
  std::vector<std::vector<PlacedModel>> models_;  // By model, and then by placement.
  std::array<Running, kSlotsPerLane> running_;
  LaneDevice* last_used_ = placements_.front().get();
  TimePoint last_finish_;
};

}  // namespace laneway

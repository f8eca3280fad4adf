// Runs the batches of one lane, on whichever device.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "core/channel/channel.h"
#include "gpu/worker/device.h"

namespace laneway {

// Only the lane's thread may make, use or destroy it.
class Executor {
 public:
  struct Prepared {
    int graphs = 0;
    std::string eager_reason;
    absl::Status warm_up;  // The handler's verdict on inputs of zeros, which it may refuse.
  };

  Executor(LaneDevice& device, const Channel& channel, std::size_t lane)
      : device_(device), channel_(channel), lane_(lane) {}

  // Instantiates the next model, and captures and runs each of its shape buckets, so that no module
  // is left to load while serving. It overwrites the lane's slots.
  absl::StatusOr<Prepared> Add(const Model& model);

  // Starts the batch that the front end left in `slot`.
  void Start(std::uint32_t slot);

  // True once the batch is complete and its result, good or bad, is in the slot. It never blocks.
  // An error means that the device is lost.
  absl::StatusOr<bool> TryFinish(std::uint32_t slot);

 private:
  struct Bucket {
    BatchPlan plan;
    std::array<std::unique_ptr<Graph>, kSlotsPerLane> graphs;
  };

  struct Loaded {
    std::unique_ptr<ModelInstance> instance;
    std::vector<Bucket> buckets;  // Smallest first.
  };

  struct Running {
    const Model* model = nullptr;
    BatchPlan plan;                  // Of the batch as it came.
    const BatchPlan* ran = nullptr;  // That, or its bucket's; null if nothing was launched.
    absl::Status verdict;
    TimePoint launched;
  };

  absl::Status Launch(const Job& job, const Graph* graph);
  absl::Status RunZeros(const Job& job, const Graph* graph, absl::Status& verdict);
  absl::Status PrepareBucket(Loaded& loaded, std::int64_t rows, std::int64_t length,
                             Prepared& prepared);
  absl::Status Refusal(std::uint32_t slot, const Model& model);
  absl::Status Collect(std::uint32_t slot, const Running& running);

  LaneDevice& device_;
  const Channel& channel_;
  std::size_t lane_;
  std::vector<Loaded> models_;
  std::array<Running, kSlotsPerLane> running_;
  TimePoint last_finish_;
};

}  // namespace laneway

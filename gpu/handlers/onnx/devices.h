// Runs a model on a lane, on either device.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/handlers/onnx/ports.h"

namespace laneway::onnx {

// What a GPU's lanes need to know of the plan.
struct GpuPlan {
  bool host_waits = false;                   // Whether each batch waits for the device.
  std::vector<std::int32_t> index_refusals;  // One for each of the network's index checks.
};

// Only the lane's thread may use or destroy it.
class OnnxLane : public LaneState {
 public:
  virtual void Run(const Batch& batch) = 0;
};

// The arguments must outlive the lane.
std::unique_ptr<OnnxLane> MakeCpuLane(const LanewayLane& lane, const Network& network,
                                      const Ports& ports);

// These throw in a build without CUDA.
std::unique_ptr<OnnxLane> MakeCudaLane(const LanewayLane& lane, const Network& network,
                                       const Ports& ports, const GpuPlan& plan);
std::shared_ptr<void> CopyToGpu(std::span<const std::byte> bytes);

}  // namespace laneway::onnx

// Runs a model on a lane, on either device.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "gpu/handlers/onnx/ports.h"

namespace laneway::onnx {

// Only the lane's thread may use or destroy it.
class OnnxLane : public LaneState {
 public:
  virtual void Run(const Batch& batch) = 0;
};

// The arguments must outlive the lane.
std::unique_ptr<OnnxLane> MakeCpuLane(const LanewayLane& lane, const Network& network,
                                      const Ports& ports);

// These throw in a build without CUDA. With `host_waits`, each batch waits for the device.
std::unique_ptr<OnnxLane> MakeCudaLane(const LanewayLane& lane, const Network& network,
                                       const Ports& ports, bool host_waits);
std::shared_ptr<void> CopyToGpu(std::span<const std::byte> bytes);

}  // namespace laneway::onnx

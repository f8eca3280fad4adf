// Binds libtorch to a lane, on either device.
#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>
#include <string>

#include "laneway/handler.hpp"

namespace laneway::pytorch {

// Only the lane's thread may use or destroy it.
class TorchLane : public LaneState {
 public:
  using Work = std::function<void()>;

  // Calls `work` with libtorch confined to the lane's stream or threads.
  virtual void Run(const Work& work) = 0;

  // Returns a cudaGraph_t of `work`, good for as long as this object lives. The caller owns it.
  // `rehearsal` runs first, unless the lane is serving meanwhile. After a failure the lane is as
  // usable as before.
  virtual void* Capture(const Work& rehearsal, const Work& work) = 0;
};

std::unique_ptr<TorchLane> MakeCpuLane(const LanewayLane& lane);

// These throw in a build without CUDA.
std::unique_ptr<TorchLane> MakeCudaLane(const LanewayLane& lane, c10::Device device);
// Prepares the calling thread to load a model.
c10::Device OpenCuda(int index);
// As in "90".
std::string CudaCapability(c10::Device device);
// Waits for the work that loading started, and gives back the scratch memory that it used.
void FinishCudaLoad();

}  // namespace laneway::pytorch

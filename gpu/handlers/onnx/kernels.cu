#include <algorithm>
#include <cstdint>

#include "gpu/handlers/onnx/kernels.h"
#include "laneway/cuda.hpp"

namespace laneway::onnx {
namespace {

constexpr std::size_t kThreads = 1024;
constexpr std::size_t kMaxCheckBlocks = 128;

// One kernel for every alignment, so that the warm-up has always loaded it.
__global__ void CopyKernel(void* to, const void* from, std::size_t vectors, std::size_t bytes) {
  const std::size_t first = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = first; i < vectors; i += step) {
    static_cast<uint4*>(to)[i] = static_cast<const uint4*>(from)[i];
  }
  for (std::size_t i = (vectors * sizeof(uint4)) + first; i < bytes; i += step) {
    static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
  }
}

__global__ void CheckKernel(IndexCheck check, std::int32_t* refused, std::int32_t refusal) {
  const std::size_t first = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = first; i < check.count; i += step) {
    if (!check.CopyIfInside(i) && refused != nullptr) *refused = refusal;
  }
}

}  // namespace

void CopyOnLane(const LanewayLane& lane, void* to, const void* from, std::size_t bytes) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  const std::size_t vectors = addresses % sizeof(uint4) == 0 ? bytes / sizeof(uint4) : 0;
  const std::size_t blocks = std::min<std::size_t>(
      (bytes / sizeof(uint4) / kThreads) + 1, lane.grid_limit > 0 ? lane.grid_limit : lane.sms);
  CopyKernel<<<blocks, kThreads, 0, StreamOf(lane)>>>(to, from, vectors, bytes);
  CheckLaunch("copying an output");
}

void CheckOnGpu(void* stream, const IndexCheck& check, std::int32_t* refused,
                std::int32_t refusal) {
  const std::size_t blocks = std::min((check.count / kThreads) + 1, kMaxCheckBlocks);
  CheckKernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(check, refused, refusal);
  CheckLaunch("checking indices");
}

}  // namespace laneway::onnx

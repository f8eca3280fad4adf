#include <algorithm>

#include "gpu/worker/cuda/staging.h"
#include "laneway/gate.cuh"

namespace laneway {
namespace {

constexpr unsigned kStageThreads = 256;
// Reads over PCIe take a microsecond or more, so each thread keeps several in flight.
constexpr unsigned kStageDepth = 4;
constexpr std::size_t kStageBlockBytes = sizeof(uint4) * kStageThreads;

__device__ void CopyWords(const StageCopy& copy) {
  const auto* from = static_cast<const uint4*>(copy.from);
  auto* to = static_cast<uint4*>(copy.to);
  const auto words = static_cast<unsigned>((copy.bytes + sizeof(uint4) - 1) / sizeof(uint4));
  const unsigned step = gridDim.x * kStageThreads;
  for (unsigned at = (blockIdx.x * kStageThreads) + threadIdx.x; at < words;
       at += kStageDepth * step) {
    uint4 held[kStageDepth] = {};
#pragma unroll
    for (unsigned i = 0; i < kStageDepth; ++i) {
      if (at + (i * step) < words) held[i] = from[at + (i * step)];
    }
#pragma unroll
    for (unsigned i = 0; i < kStageDepth; ++i) {
      if (at + (i * step) < words) to[at + (i * step)] = held[i];
    }
  }
}

__device__ void ClearWords(const StageClear& clear) {
  auto* words = static_cast<uint4*>(clear.at);
  for (unsigned at = (blockIdx.x * kStageThreads) + threadIdx.x; at * sizeof(uint4) < clear.bytes;
       at += gridDim.x * kStageThreads) {
    words[at] = {};
  }
}

__global__ void OpenBatchKernel(StageState* state, StageGate gated, StageNote* note, StageCopy copy,
                                StageClear clear) {
  const bool leads = blockIdx.x == 0 && threadIdx.x == 0;
  if (leads) state->began_ns = DeviceNanoseconds();
  ClearWords(clear);
  CopyWords(copy);
  __syncthreads();
  if (threadIdx.x == 0) atomicMax(&state->loaded_ns, DeviceNanoseconds());
  if (!leads || gated.gate == nullptr) return;
  Gate& gate = *gated.gate;
  gate.claims = gated.claims;
  gate.least_open = note->least_open;
  state->paused_before_ns = gate.paused;
  EndStretch(&gate);
  gate.longest_stretch = 0;
  WaitAtGate(&gate);
}

__global__ void CloseBatchKernel(StageState* state, StageGate gated, StageNote* note,
                                 StageCopy copy, volatile std::uint64_t* elapsed_ns) {
  const std::uint64_t began_ns = state->began_ns;
  const bool leads = blockIdx.x == 0 && threadIdx.x == 0;
  if (leads) note->model_ns = DeviceNanoseconds() - state->loaded_ns;
  if (leads && gated.gate != nullptr) {
    EndStretch(gated.gate);
    note->paused_ns = gated.gate->paused - state->paused_before_ns;
    note->longest_stretch_ns = gated.gate->longest_stretch;
  }
  CopyWords(copy);
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence_system();  // Cumulative: it orders the whole block's writes, through the barrier.
  if (gridDim.x > 1) {
    if (atomicInc(&state->blocks_closed, gridDim.x - 1) != gridDim.x - 1) return;
    __threadfence_system();
  }
  *elapsed_ns = (DeviceNanoseconds() - began_ns) | 1U;
}

__global__ void EmptyKernel() {}

unsigned StageBlocks(std::size_t bytes, int most_blocks) {
  const std::size_t wanted = (bytes + kStageBlockBytes - 1) / kStageBlockBytes;
  return static_cast<unsigned>(std::clamp<std::size_t>(wanted, 1, std::min(most_blocks, 64)));
}

}  // namespace

cudaError_t OpenBatch(StageState* state, const StageGate& gate, StageNote* note,
                      const StageCopy& copy, const StageClear& clear, int most_blocks,
                      cudaStream_t stream) {
  const unsigned blocks = StageBlocks(std::max(copy.bytes, clear.bytes), most_blocks);
  OpenBatchKernel<<<blocks, kStageThreads, 0, stream>>>(state, gate, note, copy, clear);
  return cudaGetLastError();
}

cudaError_t CloseBatch(StageState* state, const StageGate& gate, StageNote* note,
                       const StageCopy& copy, std::uint64_t* elapsed_ns, int most_blocks,
                       cudaStream_t stream) {
  CloseBatchKernel<<<StageBlocks(copy.bytes, most_blocks), kStageThreads, 0, stream>>>(
      state, gate, note, copy, elapsed_ns);
  return cudaGetLastError();
}

cudaError_t EmptyBatch(cudaStream_t stream) {
  EmptyKernel<<<1, 1, 0, stream>>>();
  EmptyKernel<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

cudaError_t CheckKernelsLoad() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, OpenBatchKernel);
}

}  // namespace laneway

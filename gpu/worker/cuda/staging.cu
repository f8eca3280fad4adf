#include <algorithm>

#include "gpu/worker/cuda/staging.h"

namespace laneway {
namespace {

constexpr unsigned kStageThreads = 256;
// Reads over PCIe take a microsecond or more, so each thread keeps several in flight.
constexpr unsigned kStageDepth = 4;
constexpr std::size_t kStageBlockBytes = sizeof(uint4) * kStageThreads * kStageDepth;

__device__ std::uint64_t GlobalTime() {
  std::uint64_t ns = 0;  // NOLINT(misc-const-correctness): the assembly writes it.
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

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

__global__ void OpenBatchKernel(StageState* state, StageCopy copy) {
  if (blockIdx.x == 0 && threadIdx.x == 0) state->began_ns = GlobalTime();
  CopyWords(copy);
}

__global__ void CloseBatchKernel(StageState* state, StageCopy copy,
                                 volatile std::uint64_t* elapsed_ns) {
  const std::uint64_t began_ns = state->began_ns;
  CopyWords(copy);
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence_system();  // Cumulative: it orders the whole block's writes, through the barrier.
  if (gridDim.x > 1) {
    if (atomicInc(&state->blocks_closed, gridDim.x - 1) != gridDim.x - 1) return;
    __threadfence_system();
  }
  *elapsed_ns = (GlobalTime() - began_ns) | 1U;
}

unsigned StageBlocks(const StageCopy& copy, int most_blocks) {
  const std::size_t wanted = (copy.bytes + kStageBlockBytes - 1) / kStageBlockBytes;
  return static_cast<unsigned>(std::clamp<std::size_t>(wanted, 1, std::min(most_blocks, 32)));
}

}  // namespace

cudaError_t OpenBatch(StageState* state, const StageCopy& copy, int most_blocks,
                      cudaStream_t stream) {
  OpenBatchKernel<<<StageBlocks(copy, most_blocks), kStageThreads, 0, stream>>>(state, copy);
  return cudaGetLastError();
}

cudaError_t CloseBatch(StageState* state, const StageCopy& copy, std::uint64_t* elapsed_ns,
                       int most_blocks, cudaStream_t stream) {
  CloseBatchKernel<<<StageBlocks(copy, most_blocks), kStageThreads, 0, stream>>>(state, copy,
                                                                                 elapsed_ns);
  return cudaGetLastError();
}

cudaError_t CheckKernelsLoad() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, OpenBatchKernel);
}

}  // namespace laneway

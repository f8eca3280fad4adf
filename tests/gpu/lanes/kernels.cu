#include "tests/gpu/lanes/kernels.h"

#include "laneway/tiles.cuh"

namespace laneway::test {
namespace {

constexpr int kHeavyThreads = 1024;

__global__ void __launch_bounds__(kHeavyThreads)
    Heavy(Tiles tiles, Progress* progress, int rounds) {
  ForEachTile(tiles, [&](std::int64_t /*tile*/) {
    unsigned sm = 0;  // NOLINT(misc-const-correctness): the assembly writes it.
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    if (threadIdx.x == 0) atomicAdd(&progress->heavy_started, 1);
    auto value = static_cast<float>(threadIdx.x);
    for (int i = 0; i < rounds; ++i) value = (value * 0.999F) + 1;
    if (value >= 0) progress->used_sms[sm] = 1;
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(&progress->heavy_finished, 1);
  });
}

__global__ void Cheap(volatile Progress* progress) {
  progress->finished_when_cheap_ran = progress->heavy_finished;
}

}  // namespace

cudaError_t LaunchHeavy(Progress* progress, int tiles, int rounds, int grid_limit,
                        cudaStream_t stream, Gate* gate) {
  const Tiles work(grid_limit, tiles, gate);
  Heavy<<<work.blocks(), kHeavyThreads, 0, stream>>>(work, progress, rounds);
  return cudaGetLastError();
}

cudaError_t LaunchCheap(Progress* progress, cudaStream_t stream) {
  Cheap<<<1, kHeavyThreads, 0, stream>>>(progress);
  return cudaGetLastError();
}

}  // namespace laneway::test

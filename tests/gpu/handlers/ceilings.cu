#include "tests/gpu/handlers/ceilings.h"

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "laneway/cuda.hpp"

namespace laneway::test {
namespace {

constexpr int kThreads = 256;
constexpr int kChains = 8;
constexpr int kSteps = 1 << 14;
constexpr int kLoads = 4;

// Neither kernel's result is wanted, but the compiler cannot know that it is never stored.
__global__ void MultiplyAdd(float factor, float* sink) {
  float chains[kChains];
#pragma unroll
  for (int i = 0; i < kChains; ++i) chains[i] = static_cast<float>(threadIdx.x + i);
#pragma unroll 64
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (float& chain : chains) chain = fmaf(chain, factor, 1);
  }
  float sum = 0;
#pragma unroll
  for (const float chain : chains) sum += chain;
  if (sum < 0) *sink = sum;
}

__global__ void Read(const float4* data, float* sink) {
  const float4* from = data + std::size_t{blockIdx.x} * kThreads * kLoads + threadIdx.x;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    const float4 value = from[i * kThreads];
    sum += value.x + value.y + value.z + value.w;
  }
  if (sum < 0) *sink = sum;
}

// Each launch takes milliseconds, so the host's clock will do.
template <typename Launch>
double BestSeconds(const Launch& launch) {
  auto best = std::chrono::duration<double>::max();
  for (int round = 0; round < 20; ++round) {
    const auto start = std::chrono::steady_clock::now();
    launch();
    CheckLaunch("a ceiling's kernel");
    CheckCuda(cudaDeviceSynchronize(), "a ceiling's kernel");
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

}  // namespace

Ceilings MeasureCeilings() {
  cudaDeviceProp card{};
  CheckCuda(cudaGetDeviceProperties(&card, 0), "cannot see the GPU");
  const std::size_t block_bytes = sizeof(float4) * kThreads * kLoads;
  const auto read_blocks =
      static_cast<unsigned>(std::min(card.totalGlobalMem / 8, std::size_t{8} << 30) / block_bytes);
  const std::size_t bytes = read_blocks * block_bytes;
  const DeviceArray<float4> data = MakeDeviceArray<float4>(bytes / sizeof(float4));
  const DeviceArray<float> sink = MakeDeviceArray<float>(1);
  CheckCuda(cudaMemset(data.get(), 0x3C, bytes), "cannot fill a buffer");

  const int blocks = 64 * card.multiProcessorCount;
  const double fmas = static_cast<double>(blocks) * kThreads * kChains * kSteps;
  return {fmas / BestSeconds([&] { MultiplyAdd<<<blocks, kThreads>>>(0.5F, sink.get()); }),
          static_cast<double>(bytes) /
              BestSeconds([&] { Read<<<read_blocks, kThreads>>>(data.get(), sink.get()); })};
}

}  // namespace laneway::test

// The compute-bound loads. Each thread follows four orbits of x -> x * x - 1.9, which is chaotic,
// so that a result matches the CPU's only if every step was taken.
#include <cmath>
#include <laneway/tiles.cuh>
#include <optional>

#include "load.h"

namespace {

constexpr int kOrbitThreads = 1024;

__host__ __device__ float SumOfOrbits(std::int64_t index, int steps) {
  float a = Noise(4 * index);
  float b = Noise((4 * index) + 1);
  float c = Noise((4 * index) + 2);
  float d = Noise((4 * index) + 3);
#ifdef __CUDA_ARCH__
#pragma unroll 32
#endif
  for (int step = 0; step < steps; ++step) {
    a = fmaf(a, a, -1.9F);
    b = fmaf(b, b, -1.9F);
    c = fmaf(c, c, -1.9F);
    d = fmaf(d, d, -1.9F);
  }
  return (a + b) + (c + d);
}

__global__ void __launch_bounds__(kOrbitThreads) OrbitsByBlock(float* sums, int steps) {
  const std::int64_t index = (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  sums[index] = SumOfOrbits(index, steps);
}

__global__ void __launch_bounds__(kOrbitThreads)
    OrbitsByTile(laneway::Tiles tiles, float* sums, int steps) {
  laneway::ForEachTile(tiles, [&](std::int64_t tile) {
    const std::int64_t index = (tile * blockDim.x) + threadIdx.x;
    sums[index] = SumOfOrbits(index, steps);
  });
}

class Orbits final : public Load {
 public:
  Orbits(cudaStream_t stream, int blocks, int steps, std::optional<int> grid_limit)
      : Load(stream),
        blocks_(blocks),
        steps_(steps),
        grid_limit_(grid_limit),
        sums_(DeviceMemory<float>(count())) {}

  void Enqueue() override {
    if (grid_limit_) {
      const laneway::Tiles tiles(*grid_limit_, blocks_);
      OrbitsByTile<<<tiles.blocks(), kOrbitThreads, 0, stream()>>>(tiles, sums_.get(), steps_);
    } else {
      OrbitsByBlock<<<blocks_, kOrbitThreads, 0, stream()>>>(sums_.get(), steps_);
    }
    Check(cudaGetLastError(), "launching orbits");
  }

  void Verify() override {
    for (std::int64_t index = count() - 1; index >= 0; index -= (count() / 8) + 1) {
      if (Download(sums_.get() + index, stream()) != SumOfOrbits(index, steps_)) {
        throw std::runtime_error("the orbits gave a wrong result");
      }
    }
    Check(cudaMemsetAsync(sums_.get(), 0xFF, count() * sizeof(float), stream()), "clearing");
    Wait();
  }

 private:
  [[nodiscard]] std::int64_t count() const { return std::int64_t{blocks_} * kOrbitThreads; }

  int blocks_;
  int steps_;
  std::optional<int> grid_limit_;
  Owned<float> sums_;
};

}  // namespace

std::unique_ptr<Load> MakeLongBlocks(cudaStream_t stream) {
  return std::make_unique<Orbits>(stream, 2048, 60'000, std::nullopt);
}

std::unique_ptr<Load> MakeTiles(cudaStream_t stream, int grid_limit) {
  return std::make_unique<Orbits>(stream, 16'384, 8192, grid_limit);
}

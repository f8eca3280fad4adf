// The tile loop, which makes an ordinary kernel obey a lane's grid limit and gate. What was one
// block's work becomes a tile, and a few resident blocks take the tiles in turn:
//
//   __global__ void Scale(laneway::Tiles tiles, float* x, int n) {
//     laneway::ForEachTile(tiles, [&](int64_t tile) {  // `tile` stands where blockIdx.x stood.
//       const int64_t i = tile * blockDim.x + threadIdx.x;
//       if (i < n) x[i] *= 2;
//     });
//   }
//   const laneway::Tiles tiles(lane, (n + 1023) / 1024);
//   Scale<<<tiles.blocks(), 1024, 0, stream>>>(tiles, x, n);
//
// Under a limit each SM runs one block, so give blocks enough threads to fill one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "laneway/gate.cuh"
#include "laneway/handler.h"

namespace laneway {

// Made on the host, and passed to the kernel by value.
class Tiles {
 public:
  Tiles(const LanewayLane& lane, std::int64_t count)
      : Tiles(lane.grid_limit, count, static_cast<Gate*>(lane.tile_gate)) {}

  // A `grid_limit` of 0 is no limit: each tile gets a block.
  Tiles(int grid_limit, std::int64_t count, Gate* gate = nullptr)
      : count_(count),
        gate_(gate),
        blocks_(static_cast<unsigned>(std::clamp<std::int64_t>(
            count, 1, grid_limit > 0 ? grid_limit : std::numeric_limits<int>::max()))) {}

  [[nodiscard]] __host__ __device__ std::int64_t count() const { return count_; }
  [[nodiscard]] __device__ Gate* gate() const { return gate_; }
  // The grid to launch; at least 1.
  [[nodiscard]] unsigned blocks() const { return blocks_; }

 private:
  std::int64_t count_;
  Gate* gate_;
  unsigned blocks_;
};

// Every thread of the block must call it. A barrier separates tiles, so `body` may reuse shared
// memory, and may return early.
template <typename Body>
__device__ __forceinline__ void ForEachTile(const Tiles& tiles, Body body) {
  // A look at the gate takes 2 µs, so there is none until about twenty times that has passed.
  constexpr unsigned kCyclesBetweenLooks = 1U << 16U;
  const bool gated = tiles.gate() != nullptr;
  unsigned looked = gated ? static_cast<unsigned>(clock()) : 0;
  for (std::int64_t tile = blockIdx.x; tile < tiles.count(); tile += gridDim.x) {
    if (tile != blockIdx.x) __syncthreads();
    body(tile);
    // After the last tile too: a block that left would only make room for the next.
    if (gated && (threadIdx.x | threadIdx.y | threadIdx.z) == 0 &&
        static_cast<unsigned>(clock()) - looked > kCyclesBetweenLooks) {
      WaitAtGate(tiles.gate());
      looked = static_cast<unsigned>(clock());
    }
  }
}

}  // namespace laneway

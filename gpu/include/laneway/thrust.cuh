// Thrust in a handler: thrust::sort(laneway::ThrustPolicy(batch.lane()), first, last).
#pragma once

#include <thrust/system/cuda/execution_policy.h>

#include "laneway/allocator.hpp"
#include "laneway/cuda.hpp"

namespace laneway {

// Runs an algorithm on the lane's stream with the lane's memory, where Thrust's default would call
// cudaMalloc and cudaFree and wait. An algorithm that returns a result to the host, such as reduce
// or unique, still waits for the stream; CUB's versions leave theirs on the device.
inline auto ThrustPolicy(const LanewayLane& lane) {
  return thrust::cuda::par_nosync(LaneAllocator<char>(lane)).on(StreamOf(lane));
}

}  // namespace laneway

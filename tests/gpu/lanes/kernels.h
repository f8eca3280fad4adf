// Kernels of fixed work, which show where and in what order blocks ran. No clock takes part: a
// loop on the clock ends on time even when it is being time-sliced.
#pragma once

#include <cuda_runtime_api.h>

#include "laneway/gate.h"

namespace laneway::test {

// In device memory, zeroed at first.
struct Progress {
  unsigned heavy_started;
  unsigned heavy_finished;
  unsigned finished_when_cheap_ran;
  unsigned used_sms[1024];  // NOLINT(*-avoid-c-arrays): nonzero at each %smid seen.
};

// `tiles` tiles, each of which fills half an SM's threads for `rounds` multiplications.
cudaError_t LaunchHeavy(Progress* progress, int tiles, int rounds, int grid_limit,
                        cudaStream_t stream, Gate* gate = nullptr);
cudaError_t LaunchCheap(Progress* progress, cudaStream_t stream);

}  // namespace laneway::test

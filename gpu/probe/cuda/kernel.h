// The probe's one kernel. A tile is a fixed count of dependent multiply-adds, and waits for
// nothing. A block takes all the shared memory that one may have, so from Volta on it has an SM to
// itself.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace laneway::probe {

// In device memory, zeroed.
struct Census {
  static constexpr unsigned kMostSms = 1024;

  unsigned busy_sms;
  unsigned most_busy_sms;
  unsigned blocks_on[kMostSms];
  float sink;
};

struct ChainLaunch {
  std::int64_t tiles;
  int rounds;  // Of about 2.5 ns each.
  int grid_limit;
  int shared_bytes;
  Census* census;
  cudaStream_t stream;
};

// Lets blocks in the current context have that much.
cudaError_t AllowChain(int shared_bytes);
cudaError_t LaunchChain(const ChainLaunch& launch);

}  // namespace laneway::probe

// The kernels that open and close every batch.
//
// They also move a small batch's tensors, straight from and to pinned host memory. That keeps it
// on one stream and off the copy engines, where it would queue behind another lane's megabytes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace laneway {

// In device memory, zeroed at first; one a slot.
struct StageState {
  std::uint64_t began_ns;
  std::uint32_t blocks_closed;
};

// Pointers are device addresses, 16-byte aligned, with room to round `bytes` up to 16.
struct StageCopy {
  const void* from = nullptr;
  void* to = nullptr;
  std::size_t bytes = 0;
};

// Notes the time, and copies. `most_blocks` bounds the grid.
cudaError_t OpenBatch(StageState* state, const StageCopy& copy, int most_blocks,
                      cudaStream_t stream);

// Copies, and then writes the nanoseconds since OpenBatch, never 0, to `elapsed_ns`. A host that
// sees them there also sees the copy.
cudaError_t CloseBatch(StageState* state, const StageCopy& copy, std::uint64_t* elapsed_ns,
                       int most_blocks, cudaStream_t stream);

// Fails if this build has no code for the current device.
cudaError_t CheckKernelsLoad();

}  // namespace laneway

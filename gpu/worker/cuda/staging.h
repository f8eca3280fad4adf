// The kernels that open and close every batch.
//
// They also move a small batch's tensors, straight from and to pinned host memory. That keeps it
// on one stream and off the copy engines, where it would queue behind another lane's megabytes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "laneway/gate.h"

namespace laneway {

// In device memory, zeroed at first; one a slot.
struct StageState {
  std::uint64_t began_ns;
  unsigned long long loaded_ns;
  std::uint64_t paused_before_ns;
  std::uint32_t blocks_closed;
};

// In pinned host memory; one a slot. The host sets `least_open`, and the device the rest.
struct StageNote {
  float least_open;
  std::uint64_t model_ns;  // Between the two kernels' copies.
  std::uint64_t paused_ns;
  std::uint64_t longest_stretch_ns;
};

struct StageGate {
  Gate* gate = nullptr;  // Null if the lane has none.
  const std::uint32_t* claims = nullptr;
};

// Pointers are device addresses, 16-byte aligned, with room to round `bytes` up to 16.
struct StageCopy {
  const void* from = nullptr;
  void* to = nullptr;
  std::size_t bytes = 0;
};

// The outputs, so that what a handler leaves unwritten is not an earlier message's. Aligned
// likewise.
struct StageClear {
  void* at = nullptr;
  std::size_t bytes = 0;
};

// Notes the time, clears, copies, and waits at the gate. `most_blocks` bounds the grid.
cudaError_t OpenBatch(StageState* state, const StageGate& gate, StageNote* note,
                      const StageCopy& copy, const StageClear& clear, int most_blocks,
                      cudaStream_t stream);

// Copies, and then writes the nanoseconds since OpenBatch, never 0, to `elapsed_ns`. A host that
// sees them there also sees the copy and the note.
cudaError_t CloseBatch(StageState* state, const StageGate& gate, StageNote* note,
                       const StageCopy& copy, std::uint64_t* elapsed_ns, int most_blocks,
                       cudaStream_t stream);

// Launches two kernels that do nothing, where a batch has the two above.
cudaError_t EmptyBatch(cudaStream_t stream);

// Fails if this build has no code for the current device.
cudaError_t CheckKernelsLoad();

}  // namespace laneway

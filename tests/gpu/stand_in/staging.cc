// The worker's staging kernels, done on the host. The linker takes these in place of the real ones.
#include "gpu/worker/cuda/staging.h"

#include <cstring>

namespace laneway {

cudaError_t OpenBatch(StageState* /*state*/, const StageGate& /*gate*/, StageNote* /*note*/,
                      const StageCopy& copy, const StageClear& clear, int /*most_blocks*/,
                      cudaStream_t /*stream*/) {
  std::memset(clear.at, 0, clear.bytes);
  std::memcpy(copy.to, copy.from, copy.bytes);
  return cudaSuccess;
}

cudaError_t CloseBatch(StageState* /*state*/, const StageGate& /*gate*/, StageNote* /*note*/,
                       const StageCopy& copy, std::uint64_t* elapsed_ns, int /*most_blocks*/,
                       cudaStream_t /*stream*/) {
  std::memcpy(copy.to, copy.from, copy.bytes);
  *elapsed_ns = 1;
  return cudaSuccess;
}

cudaError_t EmptyBatch(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t CheckKernelsLoad() { return cudaSuccess; }

}  // namespace laneway

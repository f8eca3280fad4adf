// The device's side of a gate, at which a lane's work waits while a more urgent lane has any.
// Most code needs only laneway/tiles.cuh, which calls this between tiles.
#pragma once

#include "laneway/gate.h"

namespace laneway {

__device__ __forceinline__ unsigned long long DeviceNanoseconds() {
  unsigned long long ns = 0;  // NOLINT(misc-const-correctness): the assembly writes it.
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

// Reads the claims, and counts the pause since `began`, if there is one. Reads of host memory take
// microseconds and queue up, the urgent lane's among them, so only one thread makes one at a time.
// False if another is doing so.
__device__ __forceinline__ bool LookAtClaims(Gate* gate, unsigned long long began) {
  volatile Gate& seen = *gate;
  if (seen.looking != 0 || atomicExch(&gate->looking, 1) != 0) return false;
  __threadfence();
  seen.closed = static_cast<std::int32_t>(*gate->claims - seen.releases) > 0 ? 1 : 0;
  if (began != 0) {
    const unsigned long long now = DeviceNanoseconds();
    const unsigned long long pause = now - min(max(began, seen.counted_until), now);
    seen.counted_until = now;
    seen.paused = seen.paused + pause;
    seen.repaid_at = max(seen.repaid_at, now - pause) + TimeToRepay(pause, seen.least_open);
  }
  __threadfence();
  seen.looking = 0;
  return true;
}

// Returns once the gate is open, or the lane has paused all that it may. One thread of a block
// calls it. Blocks that wait at the same time count as one pause.
__device__ __forceinline__ void WaitAtGate(Gate* gate) {
  const volatile Gate& seen = *gate;
  if (seen.least_open >= 1) return;
  unsigned long long began = 0;
  do {
    [[maybe_unused]] const bool looked = LookAtClaims(gate, began);
    if (seen.closed == 0) return;
    if (began == 0) began = DeviceNanoseconds();
#if __CUDA_ARCH__ >= 700
    if (!looked) __nanosleep(1000);
#endif
  } while (MayPause(DeviceNanoseconds(), began, seen.repaid_at, seen.least_open));
}

// Ends a stretch of kernels that had no gate between them.
__device__ __forceinline__ void EndStretch(Gate* gate) {
  const unsigned long long running = DeviceNanoseconds() - gate->paused;
  gate->longest_stretch = max(gate->longest_stretch, running - gate->stretch_began);
  gate->stretch_began = running;
}

}  // namespace laneway

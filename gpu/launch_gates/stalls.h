// Tells a worker of the driver calls that stall every stream of its process.
//
// Loading a kernel, as the driver does on its first use, waits for all the work that the process
// has queued, on any stream. So do unloading one, freeing memory and, at times, making a graph.
// Until then nothing that another thread launches can start.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace laneway::gates {

// The key of a call that may stall however often it has been made.
inline constexpr std::uint64_t kAlwaysStalls = 0;

// Whether any watcher is to be told.
bool WatchesStalls();

// These go around a call that stalls unless one with the same `key` has succeeded in `context`.
// Only the outermost of nested calls counts.
void BeforePossibleStall(CUcontext context, std::uint64_t key);
void AfterPossibleStall(bool succeeded);

// The calling thread is launching work on `stream`.
void NoteStream(CUstream stream);
// Call these when a handle of that kind is given up, since it may come again as another's.
void ForgetStreams();
void ForgetKernels();

}  // namespace laneway::gates

// CUDA helpers for C++ handlers. Needs the CUDA runtime's headers, but not nvcc.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string>

#include "laneway/handler.hpp"

namespace laneway {

inline cudaStream_t StreamOf(const LanewayLane& lane) {
  return static_cast<cudaStream_t>(lane.stream);
}

// Throws unless `result` is success.
inline void CheckCuda(cudaError_t result, const char* what) {
  if (result == cudaSuccess) return;
  (void)cudaGetLastError();  // Else the next message's launch check would report it again.
  throw HandlerError(result == cudaErrorMemoryAllocation ? LANEWAY_TOO_LARGE : LANEWAY_FAILED,
                     std::string(what) + ": " + cudaGetErrorString(result));
}

// Call it after launching. Laneway cannot: a handler's CUDA runtime keeps its own last error.
inline void CheckLaunch(const char* kernel) { CheckCuda(cudaGetLastError(), kernel); }

struct DeviceFree {
  void operator()(void* memory) const { (void)cudaFree(memory); }
};

template <typename T>
using DeviceArray = std::unique_ptr<T, DeviceFree>;

// For weights and scratch, at load and instantiate. Never in Enqueue: it stalls every lane.
template <typename T>
DeviceArray<T> MakeDeviceArray(std::size_t count) {
  void* memory = nullptr;
  const std::string what = "cannot allocate " + std::to_string(count * sizeof(T)) + " bytes";
  CheckCuda(cudaMalloc(&memory, count * sizeof(T)), what.c_str());
  return DeviceArray<T>(static_cast<T*>(memory));
}

}  // namespace laneway

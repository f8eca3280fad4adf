// Error checks, memory and test data, as any CUDA program has them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

inline void Check(cudaError_t result, const char* what) {
  if (result == cudaSuccess) return;
  (void)cudaGetLastError();
  throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(result));
}

template <typename T>
using Owned = std::unique_ptr<T, cudaError_t (*)(void*)>;

template <typename T>
Owned<T> DeviceMemory(std::size_t count) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, count * sizeof(T)), "cudaMalloc");
  return {static_cast<T*>(memory), cudaFree};
}

template <typename T>
Owned<T> PinnedMemory(std::size_t count) {
  void* memory = nullptr;
  Check(cudaMallocHost(&memory, count * sizeof(T)), "cudaMallocHost");
  return {static_cast<T*>(memory), cudaFreeHost};
}

using OwnedStream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

inline OwnedStream PlainStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return {stream, cudaStreamDestroy};
}

template <typename T>
T Download(const T* element, cudaStream_t stream) {
  T value{};
  Check(cudaMemcpyAsync(&value, element, sizeof value, cudaMemcpyDeviceToHost, stream), "download");
  Check(cudaStreamSynchronize(stream), "download");
  return value;
}

// Looks random, lies in [-0.5, 0.5), and is exact in half precision.
inline __host__ __device__ float Noise(std::uint64_t index) {
  std::uint64_t bits = (index + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 29U)) * 0x9E3779B97F4A7C15U;
  return (static_cast<float>(bits >> 54U) / 1024) - 0.5F;
}

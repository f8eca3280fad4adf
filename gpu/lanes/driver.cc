#include "gpu/lanes/driver.h"

#include <dlfcn.h>

namespace laneway {

void* FindDriverSymbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

void Require(CUresult result, const char* what) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  LANEWAY_DRIVER(cuGetErrorString, result, &text);
  throw LanesError(std::string(what) + ": " +
                   (text != nullptr ? text : "CUDA error " + std::to_string(result)));
}

void Require(cudaError_t result, const char* what) {
  if (result != cudaSuccess)
    throw LanesError(std::string(what) + ": " + cudaGetErrorString(result));
}

std::string CudaVersionName(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::optional<std::string> WhyNoCuda() {
  int version = 0;
  if (LANEWAY_DRIVER(cuDriverGetVersion, &version) != CUDA_SUCCESS) {
    return "no NVIDIA driver is installed (libcuda.so.1 does not load)";
  }
  // Any driver of the toolkit's major version will do.
  constexpr int kMajor = CUDART_VERSION / 1000;
  if (version / 1000 < kMajor) {
    const std::string needed = kMajor == 12   ? "driver 525 or later"
                               : kMajor == 13 ? "driver 580 or later"
                                              : "a driver for that version";
    return "the NVIDIA driver is too old: it supports CUDA " + CudaVersionName(version) +
           ", and this build uses CUDA " + CudaVersionName(CUDART_VERSION) + ", which needs " +
           needed;
  }
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result != cudaSuccess) return std::string("CUDA says: ") + cudaGetErrorString(result);
  return std::nullopt;
}

}  // namespace laneway

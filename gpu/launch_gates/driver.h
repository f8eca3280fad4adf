// Calls into the CUDA driver that the process has loaded. The library links to none of NVIDIA's.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

namespace laneway::gates {

// Null if the driver lacks it.
template <typename Function>
Function* FindInDriver(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver != nullptr ? reinterpret_cast<Function*>(dlsym(driver, name)) : nullptr;
}

// The second macro lets cuda.h's own macros, which name each function's current version, expand.
#define LANEWAY_CU(function, ...) LANEWAY_CU_RENAMED(function, __VA_ARGS__)
#define LANEWAY_CU_RENAMED(function, ...) \
  LANEWAY_CU_TYPED(decltype(function), #function, __VA_ARGS__)
#define LANEWAY_CU_TYPED(Type, name, ...)                                  \
  [&] {                                                                    \
    static auto* const found = ::laneway::gates::FindInDriver<Type>(name); \
    return found != nullptr ? found(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND;   \
  }()

// Also true if the driver cannot tell.
inline bool IsCapturing(CUstream stream) {
  CUstreamCaptureStatus status{};
  return LANEWAY_CU(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// While any thread captures a graph, calls such as cuEventQuery would spoil that capture, unless
// they are made within one of these.
class BesideCaptures {
 public:
  BesideCaptures() { LANEWAY_CU(cuThreadExchangeStreamCaptureMode, &mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { LANEWAY_CU(cuThreadExchangeStreamCaptureMode, &mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace laneway::gates

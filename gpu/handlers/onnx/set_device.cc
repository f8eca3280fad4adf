// A library that replaces cudaSetDevice for those that are loaded after it. ONNX Runtime calls that
// function for each session and each run, and CUDA's own puts the primary context in place of a
// lane's green one. cuDNN and cuBLAS would then choose kernels for the whole GPU, not the fence.
//
// It calls only the driver, so it serves every CUDA runtime that the worker may have loaded. A
// runtime takes its current device from the driver's current context.
#include <cuda.h>
#include <dlfcn.h>

namespace {

template <typename Function>
Function* Find(const char* name) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(kDriver, name));
}

}  // namespace

// The driver's and the runtime's errors have the same numbers. The worker has started the driver.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] CUresult cudaSetDevice(int index) {
  static auto* const kDeviceAt = Find<decltype(cuDeviceGet)>("cuDeviceGet");
  static auto* const kCurrentDevice = Find<CUresult(CUdevice*)>("cuCtxGetDevice");
  static auto* const kRetain = Find<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  static auto* const kSetCurrent = Find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");

  CUdevice wanted = 0;
  if (const CUresult result = kDeviceAt(&wanted, index); result != CUDA_SUCCESS) return result;
  CUdevice current = 0;
  if (kCurrentDevice(&current) == CUDA_SUCCESS && current == wanted) return CUDA_SUCCESS;
  CUcontext primary = nullptr;
  const CUresult result = kRetain(&primary, wanted);
  return result == CUDA_SUCCESS ? kSetCurrent(primary) : result;
}

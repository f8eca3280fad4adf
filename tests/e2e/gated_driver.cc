// Stands in for the CUDA driver and for CUPTI, as far as the launch gates use them. Its streams run
// on the calling thread, so a launch returns once its gate has let it pass.
#include <cupti.h>
#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace {

CUpti_CallbackFunc callback = nullptr;
std::atomic<bool> reports_launches = false;
std::atomic<int> closed_gates = 0;
int context;

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-*,concurrency-mt-unsafe,performance-no-int-to-ptr,misc-use-internal-linkage)
extern "C" {

// How many launches have had to wait.
int ClosedGates() { return closed_gates; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*made*/, CUpti_CallbackFunc function,
                           void* /*user*/) {
  if (std::getenv("STAND_IN_PROFILER") != nullptr) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  callback = function;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle /*subscriber*/,
                                CUpti_CallbackDomain /*domain*/, CUpti_CallbackId id) {
  if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) reports_launches = on != 0;
  return CUPTI_SUCCESS;
}

CUresult cuInit(unsigned /*flags*/) {
  if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
    reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction /*function*/, unsigned /*x*/, unsigned /*y*/, unsigned /*z*/,
                        unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                        unsigned /*shared*/, CUstream /*stream*/, void** /*arguments*/,
                        void** /*extra*/) {
  const cuLaunchKernel_params arguments{};
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    const CUpti_CallbackData call{.callbackSite = site,
                                  .functionParams = &arguments,
                                  .context = reinterpret_cast<CUcontext>(&context)};
    if (!reports_launches) continue;
    callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &call);
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream /*stream*/, CUstreamCaptureStatus* status) {
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* /*memory*/, size_t /*bytes*/, unsigned /*flags*/) {
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned /*flags*/) {
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream /*stream*/, CUdeviceptr address, cuuint32_t value,
                             unsigned /*flags*/) {
  const auto is_open = [&] {
    return static_cast<std::int32_t>(*reinterpret_cast<std::atomic<std::uint32_t>*>(address) -
                                     value) >= 0;
  };
  if (!is_open()) ++closed_gates;
  while (!is_open()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  return CUDA_SUCCESS;
}
}
// NOLINTEND(readability-*,concurrency-mt-unsafe,performance-no-int-to-ptr,misc-use-internal-linkage)
#pragma GCC visibility pop

// ONNX Runtime's C library, which is loaded from a Python environment when the first model is.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <string>

namespace laneway::onnx {

// The handler calls nothing later than this, whichever header it was built with.
inline constexpr std::uint32_t kApiVersion = 24;

// Loads the library of the interpreter `python`, or of the default one if that is empty. A process
// has one library, so this throws if another is loaded. Only the thread that loads models calls it.
void OpenRuntime(const std::string& python, bool on_gpu);

// Any thread may use these once OpenRuntime has returned.
const OrtApi& Api();
OrtEnv* Environment();
OrtAllocator* HostAllocator();
const OrtMemoryInfo* HostMemory();
const std::string& RuntimeVersion();

// Takes the result of a call, and throws a HandlerError if that failed.
void Check(OrtStatus* status);

struct Release {
  void operator()(OrtCUDAProviderOptionsV2* it) const { Api().ReleaseCUDAProviderOptions(it); }
  void operator()(OrtIoBinding* it) const { Api().ReleaseIoBinding(it); }
  void operator()(OrtMemoryInfo* it) const { Api().ReleaseMemoryInfo(it); }
  void operator()(OrtRunOptions* it) const { Api().ReleaseRunOptions(it); }
  void operator()(OrtSession* it) const { Api().ReleaseSession(it); }
  void operator()(OrtSessionOptions* it) const { Api().ReleaseSessionOptions(it); }
  void operator()(OrtStatus* it) const { Api().ReleaseStatus(it); }
  void operator()(OrtTensorTypeAndShapeInfo* it) const { Api().ReleaseTensorTypeAndShapeInfo(it); }
  void operator()(OrtTypeInfo* it) const { Api().ReleaseTypeInfo(it); }
  void operator()(OrtValue* it) const { Api().ReleaseValue(it); }
  void operator()(OrtPrepackedWeightsContainer* it) const {
    Api().ReleasePrepackedWeightsContainer(it);
  }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

// Calls a function whose last parameter receives its result.
template <typename T, typename Function, typename... Arguments>
T Get(Function* function, Arguments... arguments) {
  T result{};
  Check(function(arguments..., &result));
  return result;
}

template <typename T, typename Function, typename... Arguments>
Owned<T> Make(Function* function, Arguments... arguments) {
  return Owned<T>(Get<T*>(function, arguments...));
}

}  // namespace laneway::onnx

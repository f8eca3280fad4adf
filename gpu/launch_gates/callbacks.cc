#include "gpu/launch_gates/callbacks.h"

#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "gpu/launch_gates/call_data.h"
#include "gpu/launch_gates/driver.h"
#include "gpu/launch_gates/gating.h"
#include "gpu/launch_gates/graph_gates.h"
#include "gpu/launch_gates/stall_calls.h"
#include "gpu/launch_gates/stalls.h"

namespace laneway::gates {
namespace {

// A name that ends in _ptsz is the same call, from code whose default stream is its thread's.
constexpr auto kLaunches = std::to_array<CUpti_CallbackId>(
    {LANEWAY_ID(cuLaunchKernel), LANEWAY_ID(cuLaunchKernel_ptsz), LANEWAY_ID(cuLaunchKernelEx),
     LANEWAY_ID(cuLaunchKernelEx_ptsz), LANEWAY_ID(cuLaunchCooperativeKernel),
     LANEWAY_ID(cuLaunchCooperativeKernel_ptsz), LANEWAY_ID(cuLaunchCooperativeKernelMultiDevice),
     LANEWAY_ID(cuGraphLaunch), LANEWAY_ID(cuGraphLaunch_ptsz), LANEWAY_ID(cuLaunch),
     LANEWAY_ID(cuLaunchGrid), LANEWAY_ID(cuLaunchGridAsync)});
constexpr auto kInstantiations = std::to_array<CUpti_CallbackId>(
    {LANEWAY_ID(cuGraphInstantiate), LANEWAY_ID(cuGraphInstantiate_v2),
     LANEWAY_ID(cuGraphInstantiateWithFlags), LANEWAY_ID(cuGraphInstantiateWithParams),
     LANEWAY_ID(cuGraphInstantiateWithParams_ptsz)});
constexpr auto kUpdates = std::to_array<CUpti_CallbackId>({
    LANEWAY_ID(cuGraphExecUpdate),
    LANEWAY_ID(cuGraphExecUpdate_v2),
    LANEWAY_ID(cuGraphExecChildGraphNodeSetParams),
#if CUDA_VERSION >= 12020
    LANEWAY_ID(cuGraphExecNodeSetParams),
#endif
});
constexpr auto kCaptureBeginnings = std::to_array<CUpti_CallbackId>({
    LANEWAY_ID(cuStreamBeginCapture),
    LANEWAY_ID(cuStreamBeginCapture_ptsz),
    LANEWAY_ID(cuStreamBeginCapture_v2),
    LANEWAY_ID(cuStreamBeginCapture_v2_ptsz),
#if CUDA_VERSION >= 12030
    LANEWAY_ID(cuStreamBeginCaptureToGraph),
    LANEWAY_ID(cuStreamBeginCaptureToGraph_ptsz),
#endif
});
constexpr auto kCaptureEnds = std::to_array<CUpti_CallbackId>(
    {LANEWAY_ID(cuStreamEndCapture), LANEWAY_ID(cuStreamEndCapture_ptsz)});

CUpti_SubscriberHandle subscriber = nullptr;
decltype(cuptiEnableCallback)* enable_callback = nullptr;

bool IsAmong(const auto& ids, CUpti_CallbackId id) { return std::ranges::count(ids, id) != 0; }

void EnterLaunch(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const auto launch = [&](CUstream stream, CUpti_CallbackId per_thread, std::uint64_t key = 0) {
    if (stream == nullptr && id == per_thread) stream = CU_STREAM_PER_THREAD;
    NoteStream(stream);
    if (IsGated()) BeforeLaunch(call.context, stream, key);
  };
  const auto kernel = [&](CUfunction function, const auto& how, CUpti_CallbackId per_thread) {
    launch(how.hStream, per_thread,
           KernelKey(function, {how.gridDimX, how.gridDimY, how.gridDimZ}, how.sharedMemBytes));
  };
  switch (id) {
    case LANEWAY_ID(cuLaunchKernel):
    case LANEWAY_ID(cuLaunchKernel_ptsz): {
      const auto& given = ArgumentsOf<cuLaunchKernel_params>(call);
      kernel(given.f, given, LANEWAY_ID(cuLaunchKernel_ptsz));
      break;
    }
    case LANEWAY_ID(cuLaunchKernelEx):
    case LANEWAY_ID(cuLaunchKernelEx_ptsz): {
      const auto& given = ArgumentsOf<cuLaunchKernelEx_params>(call);
      if (given.config != nullptr)
        kernel(given.f, *given.config, LANEWAY_ID(cuLaunchKernelEx_ptsz));
      break;
    }
    case LANEWAY_ID(cuLaunchCooperativeKernel):
    case LANEWAY_ID(cuLaunchCooperativeKernel_ptsz): {
      const auto& given = ArgumentsOf<cuLaunchCooperativeKernel_params>(call);
      kernel(given.f, given, LANEWAY_ID(cuLaunchCooperativeKernel_ptsz));
      break;
    }
    case LANEWAY_ID(cuGraphLaunch):
    case LANEWAY_ID(cuGraphLaunch_ptsz):
      launch(ArgumentsOf<cuGraphLaunch_params>(call).hStream, LANEWAY_ID(cuGraphLaunch_ptsz));
      if (IsGated()) CountGatesOf(ArgumentsOf<cuGraphLaunch_params>(call).hGraph);
      break;
    case LANEWAY_ID(cuLaunchCooperativeKernelMultiDevice): {
      if (!IsGated()) break;
      const auto& given = ArgumentsOf<cuLaunchCooperativeKernelMultiDevice_params>(call);
      for (unsigned i = 0; given.launchParamsList != nullptr && i < given.numDevices; ++i) {
        CUstream stream = given.launchParamsList[i].hStream;
        CUcontext context = nullptr;
        if (LANEWAY_CU_TYPED(CUresult(CUstream, CUcontext*), "cuStreamGetCtx", stream, &context) !=
                CUDA_SUCCESS ||
            LANEWAY_CU(cuCtxPushCurrent, context) != CUDA_SUCCESS) {
          continue;
        }
        BeforeLaunch(context, stream, 0);
        LANEWAY_CU(cuCtxPopCurrent, &context);
      }
      break;
    }
    case LANEWAY_ID(cuLaunchGridAsync):
      launch(ArgumentsOf<cuLaunchGridAsync_params>(call).hStream, 0);
      break;
    default:
      launch(nullptr, 0);
  }
}

// Every form of the call begins with the same two arguments.
void OnInstantiate(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const auto& given = ArgumentsOf<cuGraphInstantiateWithFlags_params>(call);
  if (call.callbackSite == CUPTI_API_EXIT) {
    AfterInstantiate(ResultOf(call) == CUDA_SUCCESS ? *given.phGraphExec : nullptr);
    return;
  }
  std::uint64_t flags = id == LANEWAY_ID(cuGraphInstantiateWithFlags) ? given.flags : 0;
  if (id == LANEWAY_ID(cuGraphInstantiateWithParams) ||
      id == LANEWAY_ID(cuGraphInstantiateWithParams_ptsz)) {
    const auto* more = ArgumentsOf<cuGraphInstantiateWithParams_params>(call).instantiateParams;
    if (more != nullptr) flags = more->flags;
  }
  // A graph that kernels may launch cannot wait on memory.
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0) {
    BeforeInstantiate(call.context, given.hGraph);
  }
}

void EnterUpdate(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  switch (id) {
    case LANEWAY_ID(cuGraphExecChildGraphNodeSetParams): {
      const auto& given = ArgumentsOf<cuGraphExecChildGraphNodeSetParams_params>(call);
      BeforeUpdate(given.hGraphExec, given.hNode, given.childGraph);
      break;
    }
#if CUDA_VERSION >= 12020
    case LANEWAY_ID(cuGraphExecNodeSetParams): {
      const auto& given = ArgumentsOf<cuGraphExecNodeSetParams_params>(call);
      if (given.nodeParams != nullptr && given.nodeParams->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        BeforeUpdate(given.hGraphExec, given.hNode, given.nodeParams->graph.graph);
      }
      break;
    }
#endif
    default: {
      const auto& given = ArgumentsOf<cuGraphExecUpdate_v2_params>(call);
      BeforeUpdate(given.hGraphExec, nullptr, given.hGraph);
    }
  }
}

void OnGraphCall(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const bool enters = call.callbackSite == CUPTI_API_ENTER;
  if (IsAmong(kInstantiations, id)) {
    OnInstantiate(id, call);
  } else if (IsAmong(kUpdates, id)) {
    enters ? EnterUpdate(id, call) : AfterUpdate();
  } else if (enters) {
    if (id == LANEWAY_ID(cuGraphExecDestroy)) {
      ForgetGraph(ArgumentsOf<cuGraphExecDestroy_params>(call).hGraphExec);
    }
  } else if (IsAmong(kCaptureBeginnings, id) && ResultOf(call) == CUDA_SUCCESS) {
    CountCapture(1);
  } else if (IsAmong(kCaptureEnds, id) && ResultOf(call) != CUDA_ERROR_ILLEGAL_STATE) {
    CountCapture(-1);
  }
}

void OnCall(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    ForgetStreams();
    if (id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return;
    ForgetKernels();
    ForgetContext(static_cast<const CUpti_ResourceData*>(data)->context);
    return;
  }
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  const bool launches = IsAmong(kLaunches, id);
  const bool stalls = WatchesStalls();
  // A launch's gate comes before the wait for its stall, which must leave nothing queued.
  if (call.callbackSite == CUPTI_API_ENTER) {
    launches ? EnterLaunch(id, call) : OnGraphCall(id, call);
    if (stalls) OnPossibleStall(id, call);
  } else {
    if (stalls) OnPossibleStall(id, call);
    if (!launches) OnGraphCall(id, call);
    if (launches && IsGated()) AfterLaunch();
  }
}

void Enable(const auto& ids, bool on) {
  for (const CUpti_CallbackId id : ids) {
    enable_callback(on ? 1 : 0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

std::string TrySubscribe() {
  // This finds the program's own copy if it has one, and else the one beside this library.
  void* cupti = dlopen(LANEWAY_CUPTI, RTLD_LAZY);
  if (cupti == nullptr) return dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread.
  const auto find = [cupti]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(cupti, name));
  };
  decltype(cuptiSubscribe)* subscribe = nullptr;
  decltype(cuptiGetResultString)* describe = nullptr;
  find(subscribe, "cuptiSubscribe");
  find(describe, "cuptiGetResultString");
  find(enable_callback, "cuptiEnableCallback");
  CUptiResult result = subscribe(&subscriber, OnCall, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return "a profiler or a debugger is attached, and CUPTI serves only one tool at a time";
  }
  if (result == CUPTI_SUCCESS) {
    result = enable_callback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                             CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  }
  if (result != CUPTI_SUCCESS) {
    const char* name = "an unknown error";
    describe(result, &name);
    return std::string(LANEWAY_CUPTI " gave ") + name;
  }
  Enable(kInstantiations, true);
  Enable(kUpdates, true);
  Enable(kCaptureBeginnings, true);
  Enable(kCaptureEnds, true);
  Enable(std::array{LANEWAY_ID(cuGraphExecDestroy)}, true);
  return "";
}

}  // namespace

const std::string& Subscribe() {
  static const auto* const failure = new std::string(TrySubscribe());
  return *failure;
}

void HearOfLaunches(bool on) { Enable(kLaunches, on); }

void HearOfStalls() {
  Enable(CallsThatMayStall(), true);
  enable_callback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                  CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING);
}

}  // namespace laneway::gates

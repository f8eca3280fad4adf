#include "gpu/launch_gates/stall_calls.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>

#include "gpu/launch_gates/call_data.h"
#include "gpu/launch_gates/launch_gates.h"
#include "gpu/launch_gates/stalls.h"

namespace laneway::gates {
namespace {

struct StallingCall {
  CUpti_CallbackId id = 0;
  // What it loads, if that is not yet loaded. Null if it may stall at any time.
  std::uint64_t (*subject)(const CUpti_CallbackData& call) = nullptr;
  bool unloads = false;
};

template <typename Arguments, auto Handle>
std::uint64_t HandleIn(const CUpti_CallbackData& call) {
  const auto& given = ArgumentsOf<Arguments>(call);
  const auto handle = reinterpret_cast<std::uintptr_t>(given.*Handle);
  if constexpr (requires { given.name; }) {
    if (given.name != nullptr) return MixKey(handle, std::hash<std::string_view>()(given.name));
  }
  return handle;
}

#define LANEWAY_LOADS(function, handle) \
  StallingCall { LANEWAY_ID(function), HandleIn<function##_params, &function##_params::handle> }

// cuLibraryLoadData, cuLibraryGetKernel and cuKernelGetAttribute load nothing into a context. A
// kernel that is loaded can stall again at its first launch, which may need more local memory.
constexpr auto kStallingCalls = std::to_array<StallingCall>({
    LANEWAY_LOADS(cuLaunchKernel, f),
    LANEWAY_LOADS(cuLaunchKernelEx, f),
    LANEWAY_LOADS(cuLaunchKernel_ptsz, f),
    LANEWAY_LOADS(cuLaunchKernelEx_ptsz, f),
    LANEWAY_LOADS(cuLaunchCooperativeKernel, f),
    LANEWAY_LOADS(cuLaunchCooperativeKernel_ptsz, f),
    LANEWAY_LOADS(cuKernelGetFunction, kernel),
    LANEWAY_LOADS(cuKernelSetAttribute, kernel),
    LANEWAY_LOADS(cuKernelSetCacheConfig, kernel),
    LANEWAY_LOADS(cuFuncGetAttribute, hfunc),
    LANEWAY_LOADS(cuFuncSetAttribute, hfunc),
    LANEWAY_LOADS(cuFuncSetCacheConfig, hfunc),
#if CUDA_VERSION >= 12040
    LANEWAY_LOADS(cuFuncLoad, function),
#endif
    LANEWAY_LOADS(cuOccupancyAvailableDynamicSMemPerBlock, func),
    LANEWAY_LOADS(cuOccupancyMaxActiveBlocksPerMultiprocessor, func),
    LANEWAY_LOADS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, func),
    LANEWAY_LOADS(cuOccupancyMaxActiveClusters, func),
    LANEWAY_LOADS(cuOccupancyMaxPotentialBlockSize, func),
    LANEWAY_LOADS(cuOccupancyMaxPotentialBlockSizeWithFlags, func),
    LANEWAY_LOADS(cuOccupancyMaxPotentialClusterSize, func),
    LANEWAY_LOADS(cuLibraryGetGlobal, library),
    LANEWAY_LOADS(cuLibraryGetModule, library),
    LANEWAY_LOADS(cuModuleGetFunction, hmod),
    LANEWAY_LOADS(cuModuleGetGlobal_v2, hmod),
    {LANEWAY_ID(cuModuleLoad)},
    {LANEWAY_ID(cuModuleLoadData)},
    {LANEWAY_ID(cuModuleLoadDataEx)},
    {LANEWAY_ID(cuModuleLoadFatBinary)},
    {.id = LANEWAY_ID(cuModuleUnload), .unloads = true},
    {.id = LANEWAY_ID(cuLibraryUnload), .unloads = true},
    {LANEWAY_ID(cuMemFree_v2)},
    {LANEWAY_ID(cuMemFreeHost)},
    {LANEWAY_ID(cuMemHostUnregister)},
    // Making a graph stalls only now and then, and nothing tells when.
    {LANEWAY_ID(cuGraphInstantiate_v2)},
    {LANEWAY_ID(cuGraphInstantiateWithFlags)},
    {LANEWAY_ID(cuGraphInstantiateWithParams)},
    {LANEWAY_ID(cuGraphInstantiateWithParams_ptsz)},
});

}  // namespace

std::vector<CUpti_CallbackId> CallsThatMayStall() {
  std::vector<CUpti_CallbackId> ids(kStallingCalls.size());
  std::ranges::transform(kStallingCalls, ids.begin(), &StallingCall::id);
  return ids;
}

void OnPossibleStall(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const auto* const found = std::ranges::find(kStallingCalls, id, &StallingCall::id);
  if (found == kStallingCalls.end()) return;
  if (call.callbackSite == CUPTI_API_ENTER) {
    BeforePossibleStall(
        call.context, found->subject != nullptr ? MixKey(found->subject(call), id) : kAlwaysStalls);
    return;
  }
  if (found->unloads) ForgetKernels();
  // A name that a module lacks is as good as loaded.
  AfterPossibleStall(ResultOf(call) == CUDA_SUCCESS || ResultOf(call) == CUDA_ERROR_NOT_FOUND);
}

}  // namespace laneway::gates

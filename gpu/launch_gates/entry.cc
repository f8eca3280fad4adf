// The ways into the library: the dynamic loader, the CUDA driver, a worker and a Python model.
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <string>

#include "gpu/launch_gates/callbacks.h"
#include "gpu/launch_gates/gating.h"
#include "gpu/launch_gates/launch_gates.h"
#include "gpu/launch_gates/membership.h"

namespace laneway {
namespace gates {
namespace {

std::atomic<bool> uses_cuda = false;
std::atomic<bool> watches = false;

std::string OwnPath() {
  Dl_info own{};
  dladdr(&uses_cuda, &own);
  return own.dli_fname;
}

// A process whose work is all in the first lane hears of no launch, and so pays nothing.
void FollowLane(const Membership& member) {
  static std::mutex mutex;
  static bool hearing = false;
  const std::lock_guard lock(mutex);
  const bool wanted = uses_cuda && member.page().lane != 0;
  if (wanted == hearing) return;
  if (!Subscribe().empty()) GiveUp(Subscribe());
  HearOfLaunches(hearing = wanted);
  if (!wanted || !member.cuts_operators()) return;
  static std::once_flag once;
  std::call_once(once, [] {
    if (const char* limit = LanewayCutTorchOperators()) Say(limit);
  });
}

// Profilers start a program with their own library in this variable, and CUDA loads only one.
[[gnu::constructor]] void CheckInjection() {
  // NOLINTBEGIN(concurrency-mt-unsafe): the program has not begun.
  const char* injected = std::getenv(kInjectionVariable);
  if (std::getenv(kGateSocketVariable) == nullptr) return;
  // NOLINTEND(concurrency-mt-unsafe)
  if (injected == nullptr || !std::string_view(injected).ends_with(kGateLibrary)) {
    GiveUp(std::string(kInjectionVariable) + " has been changed, as a profiler does");
  }
}

}  // namespace

// The driver calls this from cuInit, in a process whose CUDA_INJECTION64_PATH names this library.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  Membership* member = Membership::Get();
  if (member == nullptr || uses_cuda.exchange(true)) return 1;
  member->Start();
  if (member->role() == GatedRole::kModel) member->page().on_gpu = 1;
  // That worker subscribes once its handlers have loaded their own CUPTI.
  if (member->role() == GatedRole::kSharedWorker) return 1;
  FollowLane(*member);
  return 1;
}

}  // namespace gates

const char* LanewayWatchLaunches() {
  const std::string& failure = gates::Subscribe();
  if (!failure.empty()) return failure.c_str();
  if (gates::watches.exchange(true)) return nullptr;
  gates::HearOfLaunches(true);
  gates::HearOfStalls();
  return nullptr;
}

bool LanewayWatchesLaunches() { return gates::watches; }

const char* LanewayCutTorchOperators() {
  void* torch = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch == nullptr) return nullptr;
  // PyTorch's C++ interface changes with each release, so the cuts are named for theirs.
  static const auto* const failure = [torch] {
    auto* abi_version =
        reinterpret_cast<std::uint64_t (*)()>(dlsym(torch, "aoti_torch_abi_version"));
    const auto part = [&](unsigned shift) {
      return std::to_string(((abi_version != nullptr ? abi_version() : 0) >> shift) & 0xFFU);
    };
    const std::string own = gates::OwnPath();
    dlopen(own.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);  // The cuts call this library.
    const std::string path = own.substr(0, own.rfind('/')) + "/torch-cuts-" + part(56) + '.' +
                             part(48) + '.' + part(40) + ".so";
    if (void* cuts = dlopen(path.c_str(), RTLD_NOW)) {
      gates::KeepOperatorsWholeWhile(
          reinterpret_cast<bool (*)()>(dlsym(cuts, "LanewayTorchIsDeterministic")));
      return new std::string;
    }
    return new std::string(
        std::string("of PyTorch's operators only matrix products will be cut, since the others "
                    "need `make torch` with this release of it: ") +
        dlerror());  // NOLINT(concurrency-mt-unsafe): it is per thread.
  }();
  return failure->empty() ? nullptr : failure->c_str();
}

void LanewaySetLane(std::uint32_t lane) {
  gates::Membership* member = gates::Membership::Get();
  if (member == nullptr) return;
  member->SetLane(lane);
  gates::FollowLane(*member);
}

void LanewayRunOnWhile(bool (*keeps_waiting)(std::uint32_t lane)) {
  if (gates::Membership* member = gates::Membership::Get()) member->RunOnWhile(keeps_waiting);
}

bool LanewayUsesCuda() { return gates::uses_cuda; }

}  // namespace laneway

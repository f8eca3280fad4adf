#include "gpu/launch_gates/gating.h"

#include <strings.h>

#include <cmath>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "gpu/launch_gates/driver.h"
#include "gpu/launch_gates/launch_gates.h"
#include "gpu/launch_gates/membership.h"
#include "gpu/launch_gates/spacing.h"
#include "gpu/launch_gates/timings.h"

namespace laneway {
namespace gates {
namespace {

struct ThreadState {
  ThreadGate* gate = nullptr;
  bool gating = false;  // The launch is a gate's own.
  LaunchSpacing spacing;
  CUstream stream = nullptr;
  Timings::Timing kernel;

  int operators = 0;                   // How deep in them the thread is.
  std::uint64_t operator_to_time = 0;  // Its timing starts at its first launch.
  Timings::Timing current_operator;
};

thread_local ThreadState thread;
std::atomic<int> captures = 0;
std::atomic<bool (*)()> wants_same_bits = nullptr;

// The page's address in each context, or 0 in one that is on another GPU.
struct PinnedPages {
  std::mutex mutex;
  std::map<CUcontext, CUdeviceptr> addresses;
};

PinnedPages& Pinned() {
  static auto* const pinned = new PinnedPages;
  return *pinned;
}

bool IsOnServersGpu(const Membership& member) {
  CUdevice device = 0;
  std::array<char, 32> bus_id{};
  return member.gpu().empty() ||
         (LANEWAY_CU_TYPED(CUresult(CUdevice*), "cuCtxGetDevice", &device) == CUDA_SUCCESS &&
          LANEWAY_CU(cuDeviceGetPCIBusId, bus_id.data(), bus_id.size(), device) == CUDA_SUCCESS &&
          strcasecmp(bus_id.data(), member.gpu().c_str()) == 0);
}

// Each context pins a mapping of its own, which lasts as long as that context does.
CUdeviceptr PinPage(const Membership& member) {
  if (!IsOnServersGpu(member)) return 0;
  const BesideCaptures beside;
  void* memory = member.Map();
  CUdeviceptr address = 0;
  CUresult result =
      LANEWAY_CU(cuMemHostRegister, memory, GatePage::kBytes, CU_MEMHOSTREGISTER_DEVICEMAP);
  if (result == CUDA_SUCCESS) result = LANEWAY_CU(cuMemHostGetDevicePointer, &address, memory, 0);
  if (result != CUDA_SUCCESS) GiveUp("pinning its gate gave CUDA error " + std::to_string(result));
  member.page().on_gpu = 1;
  return address + offsetof(GatePage, word);
}

// The lane that the calling thread's work is for, where that means waiting on the page; else 0.
std::uint32_t PageLane() {
  const Membership* member = Membership::Get();
  if (member == nullptr) return 0;
  if (member->role() != GatedRole::kSharedWorker) return member->page().lane;
  return thread.gate != nullptr ? thread.gate->lane : 0;
}

bool MayCutInThisContext() {
  CUcontext context = nullptr;
  LANEWAY_CU(cuCtxGetCurrent, &context);
  const auto condition = wants_same_bits.load();
  return WaitIn(context).address != 0 && (condition == nullptr || !condition());
}

void PutGate(CUstream stream, const PageWait& wait, const ThreadGate* own) {
  if (wait.address != 0) {
    ++Membership::Get()->page().gates;
    Membership::Get()->NoteWaitOf(wait.lane);
    // Any other failure is the program's own, which its launch is about to report.
    if (LANEWAY_CU(cuStreamWaitValue32, stream, wait.address, wait.open_from,
                   CU_STREAM_WAIT_VALUE_GEQ) == CUDA_ERROR_NOT_SUPPORTED) {
      GiveUp("this GPU's streams cannot wait on memory");
    }
  }
  if (own == nullptr) return;
  thread.gating = true;
  own->pass(own->owner, stream);
  thread.gating = false;
}

}  // namespace

std::uint64_t KernelKey(const void* function, std::array<unsigned, 3> grid, unsigned shared_bytes) {
  std::uint64_t key = MixKey(reinterpret_cast<std::uintptr_t>(function), shared_bytes);
  for (const unsigned size : grid) key = MixKey(key, size);
  return key;
}

bool IsGated() { return !thread.gating && (thread.gate != nullptr || PageLane() != 0); }

PageWait WaitIn(CUcontext context) {
  const std::uint32_t lane = PageLane();
  if (lane == 0 || context == nullptr) return {};
  const std::lock_guard lock(Pinned().mutex);
  const auto [entry, is_new] = Pinned().addresses.try_emplace(context);
  if (is_new) entry->second = PinPage(*Membership::Get());
  return {entry->second, GatePage::OpenFrom(lane), lane};
}

void BeforeLaunch(CUcontext context, CUstream stream, std::uint64_t key) {
  if (IsCapturing(stream)) return;
  const PageWait wait = WaitIn(context);
  const ThreadGate* own =
      thread.gate != nullptr && thread.gate->pass != nullptr ? thread.gate : nullptr;
  if (wait.address == 0 && own == nullptr) return;
  // A device that keeps up with its host runs a launch at once, so one that finds the gate closed
  // must wait at it.
  bool closed = own != nullptr && static_cast<std::int32_t>(*own->claims) > 0;
  if (wait.address != 0) {
    GatePage& page = Membership::Get()->page();
    ++page.launches;
    closed = closed || page.word < wait.open_from;
  }
  const Timings::Estimate estimate = key != 0 ? Timings::Get().Launch(key) : Timings::Estimate();
  const bool known = estimate.longest.count() != 0;
  const bool other_stream = std::exchange(thread.stream, stream) != stream;
  if (thread.spacing.GateBefore(known ? estimate.longest : LaunchSpacing::kUnknown,
                                closed || other_stream)) {
    PutGate(stream, wait, own);
  }
  if (const std::uint64_t timed = std::exchange(thread.operator_to_time, 0); timed != 0) {
    thread.current_operator = Timings::Start(timed, context, stream);
  }
  if (estimate.wants_timing) thread.kernel = Timings::Start(key, context, stream);
}

void AfterLaunch() { Timings::Get().Stop(thread.kernel); }

int FencedSms() { return thread.gate != nullptr ? thread.gate->fenced_sms : 0; }

void KeepOperatorsWholeWhile(bool (*condition)()) { wants_same_bits = condition; }

void CountCapture(int change) { captures += change; }

void ForgetContext(CUcontext context) {
  Timings::Get().Forget(context);
  const std::lock_guard lock(Pinned().mutex);
  Pinned().addresses.erase(context);
}

}  // namespace gates

using gates::Membership;
using gates::thread;

void LanewayGateThisThread(ThreadGate* gate) { thread.gate = gate; }

std::int64_t LanewayPieceNanoseconds() {
  if (thread.operators != 0) return 0;
  if (thread.gate != nullptr) return thread.gate->piece_ns;
  const std::uint32_t lane = gates::PageLane();
  if (lane == 0 || gates::captures > 0) return 0;
  const Membership& member = *Membership::Get();
  return member.cuts_operators() ? member.page().piece_ns.at(lane).load() : 0;
}

std::int64_t LanewayBeginOperator(std::uint64_t key, double guess_ns, double joining_ns) {
  // An operator may pass the length of a piece by this factor, and joining may add this share.
  constexpr double kSlack = 1.5;
  constexpr double kMaxJoiningShare = 0.15;
  const auto piece_ns = static_cast<double>(LanewayPieceNanoseconds());
  ++thread.operators;
  if (piece_ns == 0 || (thread.gate == nullptr && !gates::MayCutInThisContext())) return 1;
  const gates::Timings::Estimate estimate = gates::Timings::Get().Launch(key);
  if (estimate.wants_timing) thread.operator_to_time = key;
  // Pauses and other processes only ever add to a timing.
  const double time =
      estimate.shortest.count() != 0 ? static_cast<double>(estimate.shortest.count()) : guess_ns;
  if (time <= kSlack * piece_ns || joining_ns > kMaxJoiningShare * time) return 1;
  return static_cast<std::int64_t>(std::ceil(time / piece_ns));
}

void LanewayEndOperator(bool was_cut) {
  if (--thread.operators != 0) return;
  thread.operator_to_time = 0;
  gates::Timings::Get().Stop(thread.current_operator);
  if (!was_cut) return;
  if (thread.gate != nullptr) {
    ++thread.gate->cut_operators;
  } else {
    ++Membership::Get()->page().cut_operators;
  }
}

}  // namespace laneway

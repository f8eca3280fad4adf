#include "gpu/launch_gates/stalls.h"

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "gpu/launch_gates/driver.h"
#include "gpu/launch_gates/launch_gates.h"

namespace laneway {
namespace gates {
namespace {

struct ThreadCalls {
  int depth = 0;
  std::uint64_t key = 0;         // Of the outermost.
  StallWatcher* told = nullptr;  // Null if that one does not stall.

  CUstream stream = nullptr;     // Of the last launch.
  std::uint64_t generation = 0;  // That of the streams at the time; 0 before any launch.

  // Keys that have succeeded, so that lanes seldom meet at the lock of the whole set.
  std::array<std::uint64_t, 256> recent{};
};

struct SucceededCalls {
  std::mutex mutex;
  std::unordered_set<std::uint64_t> keys;
};

thread_local ThreadCalls calls;
std::atomic<StallWatcher*> stall_watcher = nullptr;
std::atomic<std::uint64_t> stream_generation = 1;
std::atomic<std::uint64_t> kernel_generation = 1;

SucceededCalls& Succeeded() {
  static auto* const succeeded = new SucceededCalls;
  return *succeeded;
}

bool HasSucceeded(std::uint64_t key) {
  if (key == kAlwaysStalls) return false;
  std::uint64_t& recent = calls.recent.at(key % calls.recent.size());
  if (recent == key) return true;
  const std::lock_guard lock(Succeeded().mutex);
  if (Succeeded().keys.contains(key)) recent = key;
  return recent == key;
}

}  // namespace

bool WatchesStalls() { return stall_watcher != nullptr; }

void BeforePossibleStall(CUcontext context, std::uint64_t key) {
  if (calls.depth++ != 0) return;
  const std::uint64_t where = MixKey(reinterpret_cast<std::uintptr_t>(context), kernel_generation);
  calls.key = key != kAlwaysStalls ? MixKey(key, where) : key;
  calls.told = HasSucceeded(calls.key) ? nullptr : stall_watcher.load();
  if (calls.told != nullptr) calls.told->BeforeStall();
}

void AfterPossibleStall(bool succeeded) {
  if (calls.depth == 0) return;  // The call began before there was a watcher.
  --calls.depth;
  if (calls.depth != 0 || calls.told == nullptr) return;
  if (succeeded && calls.key != kAlwaysStalls) {
    const std::lock_guard lock(Succeeded().mutex);
    Succeeded().keys.insert(calls.key);
  }
  std::exchange(calls.told, nullptr)->AfterStall();
}

void NoteStream(CUstream stream) {
  calls.stream = stream;
  calls.generation = stream_generation;
}

void ForgetStreams() { ++stream_generation; }

void ForgetKernels() {
  ++kernel_generation;
  const std::lock_guard lock(Succeeded().mutex);
  Succeeded().keys.clear();
}

}  // namespace gates

void LanewayWatchStalls(StallWatcher* watcher) { gates::stall_watcher = watcher; }

void LanewayDrainThisThread() {
  if (gates::calls.generation != gates::stream_generation) return;
  const gates::BesideCaptures beside;
  // A fault is for the stream's owner to find.
  if (!gates::IsCapturing(gates::calls.stream))
    LANEWAY_CU(cuStreamSynchronize, gates::calls.stream);
}

}  // namespace laneway

#include "gpu/launch_gates/timings.h"

#include <algorithm>
#include <span>
#include <utility>

#include "gpu/launch_gates/driver.h"

namespace laneway::gates {
namespace {

constexpr std::size_t kMaxEntries = 1U << 16U;
constexpr std::size_t kMaxRunning = 512;
// Each key's first launches are timed, and then one in so many.
constexpr std::uint32_t kLaunchesPerTiming = 509;
constexpr std::uint32_t kLaunchesPerCollection = 16;

void Discard(const Timings::Timing& timing) {
  for (CUevent event : {timing.start, timing.end}) {
    if (event != nullptr) LANEWAY_CU(cuEventDestroy, event);
  }
}

CUevent Record(CUstream stream) {
  CUevent event = nullptr;
  if (LANEWAY_CU(cuEventCreate, &event, CU_EVENT_DEFAULT) != CUDA_SUCCESS) return nullptr;
  if (LANEWAY_CU(cuEventRecord, event, stream) == CUDA_SUCCESS) return event;
  LANEWAY_CU(cuEventDestroy, event);
  return nullptr;
}

}  // namespace

Timings& Timings::Get() {
  static auto* const only = new Timings;
  return *only;
}

Timings::Estimate Timings::EstimateOf(const Entry& entry) {
  if (entry.timed < 2) return {};
  const auto [shortest, longest] = std::ranges::minmax(
      std::span(entry.times).first(std::min<std::size_t>(entry.timed, entry.times.size())));
  return {shortest, longest};
}

Timings::Estimate Timings::Launch(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  if (++launches_ % kLaunchesPerCollection == 0 && !running_.empty()) Collect();
  if (entries_.size() >= kMaxEntries) entries_.clear();
  Entry& entry = entries_[key];
  Estimate estimate = EstimateOf(entry);
  if (running_.size() >= kMaxRunning) return estimate;
  // The first launch is left out, and so is a key that never comes again.
  const std::uint32_t launch = entry.launches++;
  estimate.wants_timing =
      launch != 0 && (launch <= entry.times.size() || launch % kLaunchesPerTiming == 0);
  return estimate;
}

std::chrono::nanoseconds Timings::Longest(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  Collect();
  const auto found = entries_.find(key);
  return found != entries_.end() ? EstimateOf(found->second).longest : std::chrono::nanoseconds();
}

Timings::Timing Timings::Start(std::uint64_t key, CUcontext context, CUstream stream) {
  const BesideCaptures beside;
  return {key, context, stream, Record(stream)};
}

void Timings::Stop(Timing& timing) {
  if (timing.start == nullptr) return;
  const BesideCaptures beside;
  Timing ended = std::exchange(timing, {});
  ended.end = Record(ended.stream);
  if (ended.end == nullptr) {
    Discard(ended);
    return;
  }
  const std::lock_guard lock(mutex_);
  running_.push_back(ended);
}

void Timings::Collect() {
  const BesideCaptures beside;
  for (; !running_.empty(); running_.pop_front()) {
    const Timing& timing = running_.front();
    float milliseconds = 0;
    const CUresult result =
        LANEWAY_CU_TYPED(CUresult(float*, CUevent, CUevent), "cuEventElapsedTime", &milliseconds,
                         timing.start, timing.end);
    if (result == CUDA_ERROR_NOT_READY) return;
    Discard(timing);
    if (result != CUDA_SUCCESS) continue;
    Entry& entry = entries_[timing.key];
    entry.times.at(entry.timed++ % entry.times.size()) =
        std::chrono::nanoseconds(static_cast<std::int64_t>(milliseconds * 1e6) + 1);
  }
}

void Timings::Forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(running_, [&](const Timing& timing) { return timing.context == context; });
}

}  // namespace laneway::gates

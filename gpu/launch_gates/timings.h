// How long kernels and operators take on the device. Events time a few launches of each.
#pragma once

#include <cuda.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_map>

namespace laneway::gates {

// Any thread may call anything. Nothing here waits for the device.
class Timings {
 public:
  struct Estimate {
    // Of the last few timings. Both are 0 until there are two, since a first launch loads code.
    std::chrono::nanoseconds shortest{};
    std::chrono::nanoseconds longest{};
    bool wants_timing = false;
  };

  struct Timing {
    std::uint64_t key = 0;
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    CUevent start = nullptr;  // Null if nothing is being timed.
    CUevent end = nullptr;
  };

  // It is never destroyed.
  static Timings& Get();

  // Counts one more launch of `key`.
  Estimate Launch(std::uint64_t key);
  // 0 if it is not known.
  std::chrono::nanoseconds Longest(std::uint64_t key);

  // These go before and after the launch, whose stream must not be capturing.
  static Timing Start(std::uint64_t key, CUcontext context, CUstream stream);
  void Stop(Timing& timing);

  // Its events go with it.
  void Forget(CUcontext context);

 private:
  struct Entry {
    std::array<std::chrono::nanoseconds, 4> times{};
    std::uint32_t timed = 0;
    std::uint32_t launches = 0;
  };

  static Estimate EstimateOf(const Entry& entry);
  void Collect();

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Entry> entries_;
  std::deque<Timing> running_;
  std::uint32_t launches_ = 0;
};

}  // namespace laneway::gates

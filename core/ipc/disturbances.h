// Tells the front end when a worker's own upkeep may have delayed its batches.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/base/clock.h"

namespace laneway {

// Capturing a graph or loading a kernel holds up every lane of a worker for a moment. This record
// of those times lies in shared memory, and begins as zeros. Any thread may call anything.
class alignas(64) Disturbances {
 public:
  void Begin() { ++under_way_; }
  void End() {
    last_end_ = Clock::now();
    --under_way_;
  }

  // Messages that were received before this may have met one.
  [[nodiscard]] TimePoint Until(TimePoint now) const {
    return under_way_ != 0 ? now : std::min(last_end_.load(), now);
  }

 private:
  std::atomic<std::uint32_t> under_way_;
  std::atomic<TimePoint> last_end_;
};

}  // namespace laneway

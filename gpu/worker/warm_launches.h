// Keeps the driver's way to the device in the host's caches while traffic is light, by launching
// work that does nothing. Arithmetic only: it is given the time, and a device makes the launches.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/linger.h"

namespace laneway {

class WarmLaunches {
 public:
  virtual ~WarmLaunches() = default;

  // Call it over and over while the lane has nothing to do. It never waits.
  void Step(const Linger& traffic, TimePoint now) {
    if (!in_flight_) {
      if (now < due_ || !traffic.IsLight(now) || !traffic.IsSilent(now)) return;
      Launch();
      in_flight_ = true;
      return;
    }
    // Only the time for which it was seen to run counts, and none that this thread spent elsewhere.
    if (!HasEnded()) {
      if (!first_seen_) first_seen_ = now;
      ran_ = now - *first_seen_;
      return;
    }
    const Duration delay = std::max(std::exchange(ran_, {}) - kUsualTime, Duration::zero());
    due_ = now + Linger::kWarmPeriod + std::min(kRestOverDelay * delay, kLongestRest);
    in_flight_ = false;
    first_seen_.reset();
  }

 private:
  // A launch that takes longer has had to take the GPU from other work, which then waits as long to
  // get it back. The rest that follows keeps that cost to a few thousandths of its time.
  static constexpr Duration kUsualTime = std::chrono::microseconds(40);
  static constexpr int kRestOverDelay = 1000;
  static constexpr Duration kLongestRest = std::chrono::seconds(2);

  virtual void Launch() = 0;
  virtual bool HasEnded() = 0;

  TimePoint due_;
  bool in_flight_ = false;
  std::optional<TimePoint> first_seen_;
  Duration ran_{};
};

}  // namespace laneway

// Decides whether one model's batches should run beside another batch of their lane, or wait for
// it. Arithmetic only: it needs no GPU.
#pragma once

#include <algorithm>

#include "core/base/clock.h"

namespace laneway {

// Of two batches that come together, one after the other ends at 1 and at 2. Side by side they do
// better if both end before 1.5, and so if each loses less than a third of the time that they
// share.
class OverlapTrial {
 public:
  // A model for which overlap does not pay tries it again now and then, since its batches change.
  bool Wanted() { return 3 * lost_ <= shared_ || ++refusals_ % kRefusalsPerTry == 0; }

  // `alone` is the batch's time on an idle device, and `shared` is its time beside another batch.
  void Record(Duration running, Duration alone, Duration shared) {
    if (shared == Duration::zero()) {
      const double slowdown = std::min(ToSeconds(running) / ToSeconds(alone), kMaxSlowdown);
      slowdown_ += (slowdown - slowdown_) / kRemembered;
      return;
    }
    const Duration lost = std::clamp(running - Scaled(alone, slowdown_), -shared, shared);
    lost_ += (lost - lost_) / kRemembered;
    shared_ += (shared - shared_) / kRemembered;
  }

  // What a batch usually loses in that much time beside another.
  [[nodiscard]] Duration CostOf(Duration shared) const {
    return lost_ > Duration::zero() ? Scaled(shared, ToSeconds(lost_) / ToSeconds(shared_))
                                    : Duration::zero();
  }

 private:
  static constexpr int kRemembered = 16;
  static constexpr unsigned kRefusalsPerTry = 16;
  static constexpr double kMaxSlowdown = 4;  // So that one stall does not hide the cost of overlap.

  double slowdown_ = 1;  // By other lanes, which is not the cost of overlap.
  Duration lost_{};
  // It starts as if some batches had overlapped at no cost, so that one slow batch decides nothing.
  Duration shared_ = std::chrono::microseconds(100);
  unsigned refusals_ = 0;
};

}  // namespace laneway

// Bounds the pauses of a process. Arithmetic only: it is given the time.
#pragma once

#include <algorithm>
#include <chrono>

#include "laneway/gate.h"

namespace laneway::gates {

// A process may pause for kLongestPauseNs on end, and earns that again by running. Once it has
// used it all, it runs until it has earned it all, since the GPU changes hands slowly.
class PauseBudget {
 public:
  // Accounts for `elapsed`, in which more urgent lanes had work if `claimed`. The process must keep
  // the share `min_progress` of its speed. Returns whether it was paused.
  bool Advance(std::chrono::nanoseconds elapsed, bool claimed, double min_progress) {
    // Beside urgent work it takes turns with the server, and so gets under half of the time.
    constexpr double kSpeedInTurns = 0.43;
    const bool paused = claimed && !held_open_;
    const double speed = claimed ? kSpeedInTurns : 1;
    const double earned = paused ? 0 : speed / std::max(min_progress, 0.01);
    credit_ =
        std::clamp(credit_ + ((earned - 1) * static_cast<double>(elapsed.count())), 0.0, kFull);
    held_open_ = held_open_ ? credit_ < kFull : credit_ <= 0;
    return paused;
  }

  [[nodiscard]] bool held_open() const { return held_open_; }

 private:
  static constexpr double kFull = kLongestPauseNs;

  double credit_ = kFull;
  bool held_open_ = false;
};

}  // namespace laneway::gates

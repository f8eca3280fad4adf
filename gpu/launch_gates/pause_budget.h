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
  // Accounts for `elapsed`, in which more urgent lanes had work if `claimed`. The gate must be open
  // for the share `least_open` of the time. Returns whether the process was paused.
  bool Advance(std::chrono::nanoseconds elapsed, bool claimed, double least_open) {
    const auto time = static_cast<double>(elapsed.count());
    const bool paused = claimed && !held_open_;
    const double earned = time * (1 - least_open) / std::max(least_open, 0.01);
    credit_ = std::clamp(credit_ + (paused ? -time : earned), 0.0, kFull);
    held_open_ = least_open >= 1 || (held_open_ ? credit_ < kFull : credit_ <= 0);
    return paused;
  }

  [[nodiscard]] bool held_open() const { return held_open_; }

 private:
  static constexpr double kFull = kLongestPauseNs;

  double credit_ = kFull;
  bool held_open_ = false;
};

}  // namespace laneway::gates

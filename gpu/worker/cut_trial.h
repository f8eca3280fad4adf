// Decides whether a shape that has a graph should run eagerly instead, since only then can its long
// operators be cut. Arithmetic only: it needs no GPU.
#pragma once

#include <algorithm>

#include "core/ipc/channel.h"

namespace laneway {

class CutTrial {
 public:
  // Whether the next batch runs eagerly, with operators cut to `piece`. `alone` is the graph's
  // time.
  bool Wanted(Duration piece, Duration alone) {
    if (piece == Duration::zero() || longest_stretch_ <= 2 * piece) return false;
    if (piece > 2 * tried_ || 2 * piece < tried_) {
      tried_ = piece;
      runs_ = 0;
      any_cut_ = false;
      shortest_ = Duration::max();
    }
    return runs_ < kRuns || (any_cut_ && shortest_ <= Scaled(alone, kMaxSlowdown));
  }

  void RecordGraph(const DeviceTimes& times) { longest_stretch_ = times.longest_stretch; }
  void RecordEager(const DeviceTimes& times) {
    runs_ = std::min(runs_ + 1, kRuns);
    any_cut_ = any_cut_ || times.cut_operators != 0;
    shortest_ = std::min(shortest_, times.running());
  }

 private:
  // The first runs time the operators, and load the pieces' kernels.
  static constexpr int kRuns = 10;
  // Beyond this the host cannot keep ahead of the device. A hot card alone accounts for half of it.
  static constexpr double kMaxSlowdown = 1.4;

  Duration longest_stretch_{};
  Duration tried_{};
  int runs_ = 0;
  bool any_cut_ = false;
  Duration shortest_ = Duration::max();
};

}  // namespace laneway

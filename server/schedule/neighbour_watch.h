// Tells whether another process is taking turns on the device, and how long they are. One that only
// holds memory takes none.
#pragma once

#include <algorithm>

#include "core/clock.h"

namespace laneway {

class NeighbourWatch {
 public:
  // How long a batch waited to begin, when no other lane was in its way.
  void Record(Duration wait, TimePoint now) {
    const bool stalled = wait > kShortestTurn;
    share_ += ((stalled ? 1 : 0) - share_) / kBatchesRemembered;
    if (!stalled) return;
    turn_ = std::max(std::min(wait, kLongestTurn), turn_ - (turn_ / 64));
    if (share_ > kTellingShare) until_ = now + kBelievedFor;
  }

  // 0 unless such waits have been common lately.
  [[nodiscard]] Duration Turn(TimePoint now) const { return now < until_ ? turn_ : Duration(); }

 private:
  // The driver's time slice is about 2 ms.
  static constexpr Duration kShortestTurn = std::chrono::milliseconds(1);
  static constexpr Duration kLongestTurn = std::chrono::milliseconds(10);
  // A setting that keeps no SMs free gives no evidence, and the neighbour may have stopped.
  static constexpr Duration kBelievedFor = std::chrono::seconds(10);
  static constexpr double kBatchesRemembered = 128;
  static constexpr double kTellingShare = 0.05;

  double share_ = 0;
  Duration turn_{};
  TimePoint until_;
};

}  // namespace laneway

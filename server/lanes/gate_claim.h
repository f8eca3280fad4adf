// One lane's hold on the gates of the lanes after it.
#pragma once

#include <utility>

#include "core/ipc/gate_signal.h"

namespace laneway {

// The lane's lock guards it. It writes to the gate signal only when its state changes.
class GateClaim {
 public:
  GateClaim(const GateSignal& gates, std::size_t lane, std::size_t lane_count)
      : gates_(gates), lane_(lane), lane_count_(lane_count) {}

  void Set(LaneWork work) {
    if (std::exchange(work_, work) != work) gates_.SetWork(lane_, lane_count_, work);
  }

 private:
  const GateSignal& gates_;
  const std::size_t lane_;
  const std::size_t lane_count_;
  LaneWork work_;
};

}  // namespace laneway

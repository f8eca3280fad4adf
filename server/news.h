// Logs what changes while a server runs: auto's choices, targets, and neighbours on the GPU.
#pragma once

#include <vector>

#include "server/state.h"

namespace laneway {

class News {
 public:
  explicit News(ServerState& state)
      : state_(state), logged_(state.config.lanes.size(), TargetState::kMet) {}

  // Call it about once a second. It also keeps the state's count of neighbours.
  void Gather() {
    CountNeighbours();
    LogSteering();
  }

 private:
  void CountNeighbours();
  void LogSteering();

  ServerState& state_;
  std::vector<TargetState> logged_;
  TimePoint pool_steady_since_;
};

}  // namespace laneway

// Logs what changes while a server runs: auto's choices, targets, and neighbours on the GPU.
#pragma once

#include <vector>

#include "server/service/server_view.h"

namespace laneway {

class StatusLog {
 public:
  // It keeps `neighbours` up to date.
  StatusLog(const ServerView& server, std::atomic<int>& neighbours)
      : server_(server),
        neighbours_(neighbours),
        logged_(server.config.lanes.size(), TargetState::kMet),
        answering_(server.config.lanes.size(), true) {}

  // Call it about once a second.
  void Update() {
    CountNeighbours();
    LogController();
  }

 private:
  void CountNeighbours();
  void LogController();

  const ServerView& server_;
  std::atomic<int>& neighbours_;
  std::vector<TargetState> logged_;
  std::vector<bool> answering_;
  std::int64_t running_ = 0;  // Workers and gated processes.
  TimePoint pool_steady_since_;
};

}  // namespace laneway

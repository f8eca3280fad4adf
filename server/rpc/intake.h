// Where large requests wait to be parsed.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <functional>

#include "server/config/config.h"
#include "server/pool/task_thread.h"

namespace laneway {

// One lane's parsing thread, so that another lane's requests never hold this one's up.
class Intake {
 public:
  explicit Intake(const LaneConfig& lane) : thread_("parse-" + lane.name) {}

  // Runs `parse` later. UNAVAILABLE if the lane's queue.bytes of requests already wait here.
  absl::Status Post(std::uint64_t bytes, const LaneConfig& lane, std::function<void()> parse);
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }  // Of those that wait.

 private:
  std::atomic<std::uint64_t> bytes_ = 0;
  TaskThread thread_;
};

}  // namespace laneway

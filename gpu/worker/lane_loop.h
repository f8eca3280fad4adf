// What a lane's thread does while serving.
#pragma once

#include <absl/status/status.h>

#include <stop_token>
#include <string>
#include <vector>

#include "core/channel/channel.h"
#include "gpu/worker/executor.h"

namespace laneway {

struct LaneLoop {
  Executor& executor;
  const Channel& channel;
  std::size_t lane;
  std::uint32_t cursor;             // Into the lane's `submitted` ring.
  bool polls;                       // Whether to spin while traffic flows.
  std::vector<std::string> labels;  // For each model's NVTX ranges.
};

// Starts batches as they are submitted, and hands them back in the same order. After a stop it
// returns once nothing is in flight. An error means that the device is lost.
absl::Status ServeLane(LaneLoop loop, const std::stop_token& stop);

// The benchmark's floor: launches and waits, with no tracing and no second batch in flight.
absl::Status ServeFloor(LaneLoop loop, const std::stop_token& stop);

}  // namespace laneway

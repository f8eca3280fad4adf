// `laneway run --lane`: any CUDA program, as work of a server's lane.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "core/base/process.h"

namespace laneway {

struct LaneRunOptions {
  std::vector<std::string> program;
  std::string target;
  std::string lane;
  bool whole_operators = false;
};

// Checks that the program can be gated by that server, and says how to start it so.
absl::StatusOr<ChildProcess::Options> GatedProgram(const LaneRunOptions& options);

// Replaces this process with the program, so it returns only if that fails.
absl::Status RunInLane(const LaneRunOptions& options);

}  // namespace laneway

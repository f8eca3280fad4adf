// What `laneway doctor` measured, before any judgement.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/ipc/probe.h"
#include "laneway/isolation.h"

namespace laneway {

// A result, or why there is none.
template <typename T>
using Found = absl::StatusOr<T>;

inline absl::Status NotTried() { return absl::UnknownError("it was not tried"); }

// A gated program's cheap requests, with its gate open and then closed.
struct LaunchGateTrial {
  probe::Latency open;
  probe::Latency closed;
};

struct Findings {
  Share share;  // The one asked about.
  Found<probe::Card> card = NotTried();
  absl::Status build;  // Why this build cannot use the driver. If so, nothing below was tried.

  Found<std::vector<probe::Process>> others = NotTried();
  // The pipe directory of a daemon that every CUDA program with this environment would connect to.
  std::optional<std::filesystem::path> ambient_daemon;
  Found<int> smallest_fence = NotTried();
  Found<probe::Spread> whole = NotTried();
  Found<probe::Latency> idle = NotTried();

  // How many times as long a one-SM kernel takes when a second one runs beside it.
  Found<double> streams_slowdown = NotTried();
  Found<double> processes_slowdown = NotTried();
  Found<double> mps_slowdown = NotTried();

  std::map<std::string, Found<probe::Spread>> shares;  // Under fence, clamp and mps.
  std::map<std::string, Found<probe::Trial>> trials;   // By mode.
  Found<LaunchGateTrial> launch_gates = NotTried();
};

}  // namespace laneway

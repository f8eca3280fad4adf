// The benchmark's measurements. Each adds to the rig's results, and says what it found.
// docs/benchmarks.md gives their methods.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <string>

#include "client/bench/rig.h"

namespace laneway::bench {

// On the baseline. `name` is for the line of progress.
absl::Status MeasureUnloaded(Rig& rig, const std::string& name, CheapDriver& driver,
                             std::size_t count, CheapSamples& pooled);
absl::Status MeasureAlone(Rig& rig);
absl::Status MeasureSolo(Rig& rig);
absl::Status MeasureIdle(Rig& rig);
absl::Status MeasureSparse(Rig& rig);
absl::Status MeasureSaturated(Rig& rig, const std::string& bare_echo);  // Its address, or empty.

// On the server at `address`, which is in `mode`.
absl::Status MeasureSteady(Rig& rig, const Mode& mode, const std::string& address);
absl::Status MeasureRare(Rig& rig, const Mode& mode, const std::string& address);
absl::Status MeasureChanging(Rig& rig, const Mode& mode, const std::string& address);
absl::Status MeasureQuiet(Rig& rig, const Mode& mode, const std::string& address);

// One row of the steady scenario.
absl::Status MeasureBeside(Rig& rig, const Mode& mode, const std::string& address,
                           std::size_t load);

}  // namespace laneway::bench

// The benchmark's measurements. Each adds to the harness's results, and logs what it found.
// docs/benchmarks.md gives their methods.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <string>

#include "tools/bench/harness.h"

namespace laneway::bench {

// On the baseline. `name` is for the line of progress.
absl::Status MeasureUnloaded(Harness& harness, const std::string& name, CheapDriver& driver,
                             std::size_t count, CheapSamples& pooled);
absl::Status MeasureAlone(Harness& harness);
absl::Status MeasureProgramsAlone(Harness& harness);
absl::Status MeasureSolo(Harness& harness);
absl::Status MeasureIdle(Harness& harness);
absl::Status MeasureSparse(Harness& harness);
absl::Status MeasureSaturated(Harness& harness,
                              const std::string& bare_echo);  // Its address, or empty.

// On the server at `address`, which is in `mode`.
absl::Status MeasureSteady(Harness& harness, const Mode& mode, const std::string& address);
absl::Status MeasureBesidePrograms(Harness& harness, const Mode& mode, const std::string& address);
absl::Status MeasureRare(Harness& harness, const Mode& mode, const std::string& address);
absl::Status MeasureChanging(Harness& harness, const Mode& mode, const std::string& address);
absl::Status MeasureQuiet(Harness& harness, const Mode& mode, const std::string& address);

// One row of the steady scenario.
absl::Status MeasureBeside(Harness& harness, const Mode& mode, const std::string& address,
                           std::size_t load);

}  // namespace laneway::bench

// Runs the heavy client for as long as something is being measured.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "client/bench/check.h"
#include "client/bench/statistics.h"
#include "client/bench/workload.h"
#include "core/process.h"

namespace laneway::bench {

struct HeavySamples {
  Rate messages;
  Tally tally;
};

class HeavyDriver {
 public:
  // Returns the windows in which throughput counts.
  using Measurement = std::function<absl::StatusOr<std::vector<Window>>()>;

  static absl::StatusOr<HeavyDriver> Create(Workload workload);

  // Without its examples.
  [[nodiscard]] const Workload& workload() const { return workload_; }

  // Calls `measure` once the load has flowed for `warm_up`. On success no message is left in the
  // server.
  [[nodiscard]] absl::StatusOr<HeavySamples> RunDuring(const std::string& target, Duration warm_up,
                                                       const Measurement& measure) const;

 private:
  HeavyDriver(Workload workload, Fd examples)
      : workload_(std::move(workload)), examples_(std::move(examples)) {}

  Workload workload_;
  Fd examples_;
};

}  // namespace laneway::bench

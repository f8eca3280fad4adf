// Runs the heavy client for as long as something is being measured.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "client/bench/check.h"
#include "client/bench/heavy_messages.h"
#include "client/bench/statistics.h"
#include "client/bench/workload.h"
#include "core/process.h"

namespace laneway::bench {

struct HeavySamples {
  Rate messages;
  Tally tally;
};

// When a method succeeds, no message is left in the server.
class HeavyDriver {
 public:
  // Returns the windows in which throughput counts.
  using Measurement = std::function<absl::StatusOr<std::vector<Window>>()>;

  static absl::StatusOr<HeavyDriver> Create(std::vector<Workload> loads);

  // Without their examples.
  [[nodiscard]] const std::vector<Workload>& loads() const { return loads_; }
  [[nodiscard]] std::vector<std::size_t> EveryLoad() const;

  // Calls `measure` once one load has flowed for `warm_up`.
  [[nodiscard]] absl::StatusOr<HeavySamples> RunDuring(const std::string& target, std::size_t load,
                                                       Duration warm_up,
                                                       const Measurement& measure) const;

  // Calls `meanwhile` with the time of the first turn, and ends the plan when that returns.
  [[nodiscard]] absl::StatusOr<HeavyReport> Follow(
      const std::string& target, const HeavyPlan& plan,
      const std::function<absl::Status(TimePoint)>& meanwhile) const;

 private:
  std::vector<Workload> loads_;
  Fd examples_;
};

}  // namespace laneway::bench

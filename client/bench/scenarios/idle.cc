// The cheap model with no load beside it.

#include "client/bench/scenarios/scenarios.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway::bench {

absl::Status MeasureUnloaded(Rig& rig, const std::string& name, CheapDriver& driver,
                             std::size_t count, CheapSamples& pooled) {
  LANEWAY_ASSIGN_OR_RETURN(const CheapPeriod period, driver.Run(rig.pace(), count));
  pooled += period.samples;
  rig.Say(Cat(name, ": ", LatencySummary(period.samples.latency)));
  return absl::OkStatus();
}

absl::Status MeasureIdle(Rig& rig) {
  return MeasureUnloaded(rig, "idle", *rig.NewCheapDriver(rig.baseline()), rig.pace().count,
                         rig.results().idle);
}

absl::Status MeasureSparse(Rig& rig) {
  // The one message of its warm-up makes the connection.
  constexpr Pace kSparse{.rate = 5, .cheap_warm_up = std::chrono::milliseconds(100)};
  const auto count =
      static_cast<std::size_t>(rig.options().sparse_count.value_or(rig.options().quick ? 12 : 100));
  rig.Say(Cat("sparse: ", count, " messages at ", kSparse.rate, " a second"));
  LANEWAY_ASSIGN_OR_RETURN(CheapPeriod period,
                           rig.NewCheapDriver(rig.baseline())->Run(kSparse, count));
  rig.Say("sparse: " + LatencySummary(period.samples.latency));
  rig.results().sparse = {kSparse.rate, std::move(period.samples)};
  return absl::OkStatus();
}

}  // namespace laneway::bench

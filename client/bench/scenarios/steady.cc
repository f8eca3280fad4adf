// Back-to-back heavy loads, one at a time: alone, in a mode, and beside the cheap stream.

#include <absl/strings/str_format.h>

#include <algorithm>

#include "client/bench/interrupt.h"
#include "client/bench/scenarios/scenarios.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

Duration SegmentLength(const Rig& rig, const Workload& load) {
  constexpr int kFewestMessages = 4;
  return std::max(rig.pace().heavy_alone, kFewestMessages * load.compute_time);
}

// The status is read while the load still flows, so that it shows the setting for that load.
absl::StatusOr<LoadedPeriod> RunLoad(const Rig& rig, const Mode& mode, const std::string& address,
                                     std::size_t load, const HeavyDriver::Measurement& measure) {
  const Workload& heavy = rig.heavy().loads()[load];
  LoadedPeriod period{.mode = mode, .heavy_model = heavy.model};
  const auto measure_and_ask = [&]() -> absl::StatusOr<std::vector<Window>> {
    LANEWAY_ASSIGN_OR_RETURN(std::vector<Window> windows, measure());
    LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(address));
    LANEWAY_ASSIGN_OR_RETURN(period.in_force, InForceFor(server, rig.cheap(), heavy));
    return windows;
  };
  LANEWAY_ASSIGN_OR_RETURN(
      period.heavy,
      rig.heavy().RunDuring(address, load, rig.pace().heavy_warm_up, measure_and_ask));
  return period;
}

}  // namespace

absl::Status MeasureAlone(Rig& rig) {
  for (const std::size_t index : rig.heavy().EveryLoad()) {
    const Workload& load = rig.heavy().loads()[index];
    BusyWindow watched;
    const auto watch = [&]() -> absl::StatusOr<std::vector<Window>> {
      LANEWAY_ASSIGN_OR_RETURN(watched,
                               WatchLane(rig.baseline(), load.lane, SegmentLength(rig, load)));
      return std::vector{watched.window};
    };
    LANEWAY_ASSIGN_OR_RETURN(
        const HeavySamples samples,
        rig.heavy().RunDuring(rig.baseline(), index, rig.pace().heavy_warm_up, watch));
    HeavyAlone& alone = rig.results().alone[load.model];
    alone.messages += samples.messages;
    alone.busy += watched.busy;
    alone.tally += samples.tally;
    rig.Say(Cat(OneLine(load.model), " alone: ", HeavySummary(samples),
                load.lane.empty()
                    ? ""
                    : absl::StrFormat(", device %.0f%% busy", 100 * watched.busy.PerSecond())));
  }
  return absl::OkStatus();
}

absl::Status MeasureBeside(Rig& rig, const Mode& mode, const std::string& address,
                           std::size_t load) {
  const auto driver = rig.NewCheapDriver(address);
  CheapPeriod cheap;
  const auto send_cheap = [&]() -> absl::StatusOr<std::vector<Window>> {
    LANEWAY_ASSIGN_OR_RETURN(cheap, driver->Run(rig.pace(), rig.pace().count));
    return cheap.windows;
  };
  LANEWAY_ASSIGN_OR_RETURN(LoadedPeriod period, RunLoad(rig, mode, address, load, send_cheap));
  period.cheap = std::move(cheap.samples);
  rig.Say(OneLine(Cat(Label(mode, period.in_force), ", beside ", period.heavy_model, ": ",
                      LatencySummary(period.cheap.latency), "; heavy ", HeavySummary(period.heavy),
                      "; ", period.Errors().errors(), " errors")));
  rig.results().loaded.push_back(std::move(period));
  return absl::OkStatus();
}

absl::Status MeasureSteady(Rig& rig, const Mode& mode, const std::string& address) {
  for (const std::size_t load : rig.heavy().EveryLoad()) {
    LANEWAY_RETURN_IF_ERROR(MeasureBeside(rig, mode, address, load));
  }
  return absl::OkStatus();
}

absl::Status MeasureQuiet(Rig& rig, const Mode& mode, const std::string& address) {
  for (const std::size_t load : rig.heavy().EveryLoad()) {
    const auto wait = [&]() -> absl::StatusOr<std::vector<Window>> {
      const TimePoint start = Clock::now();
      const int segments = rig.options().quick ? 1 : 2;
      const TimePoint end = start + (segments * SegmentLength(rig, rig.heavy().loads()[load]));
      LANEWAY_RETURN_IF_ERROR(SleepUntil(end));
      return std::vector<Window>{{start, end}};
    };
    LANEWAY_ASSIGN_OR_RETURN(LoadedPeriod period, RunLoad(rig, mode, address, load, wait));
    rig.Say(OneLine(Cat(Label(mode, period.in_force), ", ", period.heavy_model,
                        " with no cheap traffic: ", HeavySummary(period.heavy))));
    rig.results().quiet.push_back(std::move(period));
  }
  return absl::OkStatus();
}

}  // namespace laneway::bench

// Back-to-back heavy loads, one at a time: alone, in a mode, and beside the cheap stream.

#include <absl/strings/str_format.h>

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "tools/bench/interrupt.h"
#include "tools/bench/scenarios/scenarios.h"

namespace laneway::bench {
namespace {

Duration SegmentLength(const Harness& harness, const Workload& load) {
  constexpr int kMinMessages = 4;
  return std::max(harness.profile().heavy_alone, kMinMessages * load.compute_time);
}

// The status is read while the load still flows, so that it shows the setting for that load.
absl::StatusOr<LoadedPeriod> RunLoad(const Harness& harness, const Mode& mode,
                                     const std::string& address, std::size_t load,
                                     const HeavyDriver::Measurement& measure) {
  const Workload& heavy = harness.heavy().loads()[load];
  LoadedPeriod period{.mode = mode, .heavy_model = heavy.model};
  const auto measure_and_ask = [&]() -> absl::StatusOr<std::vector<Window>> {
    LANEWAY_ASSIGN_OR_RETURN(std::vector<Window> windows, measure());
    LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(address));
    LANEWAY_ASSIGN_OR_RETURN(period.in_force, EffectiveSettingFor(server, harness.cheap(), heavy));
    return windows;
  };
  LANEWAY_ASSIGN_OR_RETURN(
      period.heavy,
      harness.heavy().RunDuring(address, load, harness.profile().heavy_warm_up, measure_and_ask));
  return period;
}

}  // namespace

absl::Status MeasureAlone(Harness& harness) {
  for (const std::size_t index : harness.heavy().EveryLoad()) {
    const Workload& load = harness.heavy().loads()[index];
    BusyWindow watched;
    const auto watch = [&]() -> absl::StatusOr<std::vector<Window>> {
      LANEWAY_ASSIGN_OR_RETURN(
          watched, WatchLane(harness.baseline(), load.lane, SegmentLength(harness, load)));
      return std::vector{watched.window};
    };
    LANEWAY_ASSIGN_OR_RETURN(const HeavySamples samples,
                             harness.heavy().RunDuring(harness.baseline(), index,
                                                       harness.profile().heavy_warm_up, watch));
    HeavyAlone& alone = harness.results().alone[load.model];
    alone.messages += samples.messages;
    alone.busy += watched.busy;
    alone.error_counts += samples.error_counts;
    harness.LogProgress(Cat(OneLine(load.model), " alone: ", HeavySummary(samples),
                            load.lane.empty() ? ""
                                              : absl::StrFormat(", device %.0f%% busy",
                                                                100 * watched.busy.PerSecond())));
  }
  return absl::OkStatus();
}

absl::Status MeasureBeside(Harness& harness, const Mode& mode, const std::string& address,
                           std::size_t load) {
  const auto driver = harness.NewCheapDriver(address);
  CheapPeriod cheap;
  const auto send_cheap = [&]() -> absl::StatusOr<std::vector<Window>> {
    LANEWAY_ASSIGN_OR_RETURN(cheap, driver->Run(harness.profile(), harness.profile().count));
    return cheap.windows;
  };
  LANEWAY_ASSIGN_OR_RETURN(LoadedPeriod period, RunLoad(harness, mode, address, load, send_cheap));
  period.cheap = std::move(cheap.samples);
  harness.LogProgress(
      OneLine(Cat(Label(mode, period.in_force), ", beside ", period.heavy_model, ": ",
                  LatencySummary(period.cheap.latency), "; heavy ", HeavySummary(period.heavy),
                  "; ", period.Errors().errors(), " errors")));
  harness.results().loaded.push_back(std::move(period));
  return absl::OkStatus();
}

absl::Status MeasureSteady(Harness& harness, const Mode& mode, const std::string& address) {
  for (const std::size_t load : harness.heavy().EveryLoad()) {
    LANEWAY_RETURN_IF_ERROR(MeasureBeside(harness, mode, address, load));
  }
  return MeasureBesidePrograms(harness, mode, address);
}

absl::Status MeasureQuiet(Harness& harness, const Mode& mode, const std::string& address) {
  for (const std::size_t load : harness.heavy().EveryLoad()) {
    const auto wait = [&]() -> absl::StatusOr<std::vector<Window>> {
      const TimePoint start = Clock::now();
      const int segments = harness.options().quick ? 1 : 2;
      const TimePoint end =
          start + (segments * SegmentLength(harness, harness.heavy().loads()[load]));
      LANEWAY_RETURN_IF_ERROR(SleepUntil(end));
      return std::vector<Window>{{start, end}};
    };
    LANEWAY_ASSIGN_OR_RETURN(LoadedPeriod period, RunLoad(harness, mode, address, load, wait));
    harness.LogProgress(OneLine(Cat(Label(mode, period.in_force), ", ", period.heavy_model,
                                    " with no cheap traffic: ", HeavySummary(period.heavy))));
    harness.results().quiet.push_back(std::move(period));
  }
  return absl::OkStatus();
}

}  // namespace laneway::bench

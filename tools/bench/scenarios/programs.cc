// Outside programs as heavy loads. Each line that one prints ends a step of its work.

#include <absl/strings/str_format.h>

#include <atomic>
#include <future>

#include "client/commands/remote.h"
#include "core/base/isolation_plan.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "tools/bench/interrupt.h"
#include "tools/bench/scenarios/scenarios.h"

namespace laneway::bench {
namespace {

constexpr std::chrono::minutes kTimeToStart{10};
constexpr int kWarmUpSteps = 10;
constexpr int kMeasuredSteps = 20;

// With an empty `prefix`, nothing of Laneway is in the program.
absl::StatusOr<HeavySamples> RunProgram(
    const Harness& harness, const Program& program, std::vector<std::string> prefix,
    const std::function<absl::StatusOr<std::vector<Window>>(const std::atomic<int>& steps)>&
        measure) {
  prefix.insert(prefix.end(), {"/bin/sh", "-c", program.command});
  LANEWAY_ASSIGN_OR_RETURN(
      const auto process,
      Subcommand::StartOutside(Cat("the program ", Quote(program.name)), std::move(prefix)));
  for (int step = 0; step < kWarmUpSteps; ++step) {
    LANEWAY_RETURN_IF_ERROR(process->AwaitLine("", kTimeToStart).status());
  }
  std::vector<TimePoint> ends;
  std::atomic<int> steps = 0;
  std::atomic<bool> done = false;
  std::future<absl::Status> reading = std::async(std::launch::async, [&] {
    absl::Status status;
    while (!done && (status = process->AwaitLine("", kTimeToStart).status()).ok()) {
      ends.push_back(Clock::now());
      ++steps;
    }
    steps = INT_MAX;
    return status;
  });
  const absl::Status warm = SleepUntil(Clock::now() + harness.profile().heavy_warm_up);
  const auto windows = warm.ok() ? measure(steps) : warm;
  done = true;
  LANEWAY_RETURN_IF_ERROR(reading.get());
  LANEWAY_RETURN_IF_ERROR(windows.status());
  HeavySamples samples;
  for (const Window& window : *windows) samples.messages += Throughput(ends, window);
  return samples;
}

}  // namespace

absl::Status MeasureProgramsAlone(Harness& harness) {
  const auto watch = [&](const std::atomic<int>& steps) -> absl::StatusOr<std::vector<Window>> {
    const TimePoint start = Clock::now();
    const std::int64_t enough = std::int64_t{steps} + kMeasuredSteps;
    LANEWAY_RETURN_IF_ERROR(SleepUntil(start + (4 * harness.profile().heavy_alone)));
    while (steps < std::min<std::int64_t>(enough, INT_MAX)) {
      LANEWAY_RETURN_IF_ERROR(SleepUntil(Clock::now() + kMaxSleep));
    }
    return std::vector<Window>{{start, Clock::now()}};
  };
  for (const Program& program : ProgramsOf(harness.options())) {
    LANEWAY_ASSIGN_OR_RETURN(const HeavySamples samples, RunProgram(harness, program, {}, watch));
    HeavyAlone& alone = harness.results().alone[program.name];
    alone.inputs = "a program";
    alone.outside = true;
    alone.messages += samples.messages;
    harness.LogProgress(Cat(OneLine(program.name), " alone: ", HeavySummary(samples)));
  }
  return absl::OkStatus();
}

absl::Status MeasureBesidePrograms(Harness& harness, const Mode& mode, const std::string& address) {
  for (const Program& program : ProgramsOf(harness.options())) {
    LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(address));
    // Under the modes without gates it shows what a user gets by doing nothing.
    const IsolationPlan plan = PlanOf(ParseIsolation(mode.isolation).value_or(Isolation::kNone));
    std::vector<std::string> prefix;
    if (plan.pausing || plan.workers_per_lane()) {
      prefix = client::TlsArguments();
      prefix.insert(prefix.begin(), {ExecutablePath(), "run", "--lane", server.lanes.back().name,
                                     "--target", address});
      prefix.emplace_back("--");
    }
    LoadedPeriod period{.mode = mode,
                        .heavy_model = program.name,
                        .in_force = {.isolation = prefix.empty() ? "ungated" : "launch gates"}};
    const auto driver = harness.NewCheapDriver(address);
    const auto send = [&](const std::atomic<int>&) -> absl::StatusOr<std::vector<Window>> {
      LANEWAY_ASSIGN_OR_RETURN(CheapPeriod cheap,
                               driver->Run(harness.profile(), harness.profile().count));
      period.cheap = std::move(cheap.samples);
      return cheap.windows;
    };
    LANEWAY_ASSIGN_OR_RETURN(period.heavy, RunProgram(harness, program, prefix, send));
    harness.LogProgress(
        OneLine(Cat(Label(mode, period.in_force), ", beside ", program.name, ": ",
                    LatencySummary(period.cheap.latency), "; heavy ", HeavySummary(period.heavy))));
    harness.results().loaded.push_back(std::move(period));
  }
  return absl::OkStatus();
}

}  // namespace laneway::bench

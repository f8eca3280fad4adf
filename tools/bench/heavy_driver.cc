#include "tools/bench/heavy_driver.h"

#include <numeric>
#include <utility>

#include "client/commands/remote.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "tools/bench/heavy_loop.h"
#include "tools/bench/interrupt.h"
#include "tools/bench/subcommand.h"

namespace laneway::bench {

absl::StatusOr<HeavyDriver> HeavyDriver::Create(std::vector<Workload> loads) {
  std::string contents;
  for (Workload& load : loads) {
    AppendLoad(load, contents);
    load.examples.clear();
  }
  HeavyDriver driver;
  driver.loads_ = std::move(loads);
  LANEWAY_ASSIGN_OR_RETURN(driver.examples_, MemoryFile(contents));
  return driver;
}

std::vector<std::size_t> HeavyDriver::EveryLoad() const {
  std::vector<std::size_t> places(loads_.size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

absl::StatusOr<HeavyReport> HeavyDriver::RunPlan(
    const std::string& target, const HeavyPlan& plan,
    const std::function<absl::Status(TimePoint)>& meanwhile) const {
  constexpr std::chrono::minutes kTimeout{3};  // Longer than the client's own deadline.
  const std::string name = plan.loads.size() == 1
                               ? Cat("the client of ", Quote(loads_[plan.loads.front()].model))
                               : "the heavy client";
  std::vector<std::string> arguments = client::TlsArguments();
  arguments.insert(arguments.begin(), {kHeavyLoopCommand, target, FormatHeavyPlan(plan)});
  LANEWAY_ASSIGN_OR_RETURN(const auto loop,
                           Subcommand::Start(name, arguments, {{examples_.get(), kExamplesFd}}));
  LANEWAY_ASSIGN_OR_RETURN(const std::string flowing, loop->AwaitLine(kFlowingLine, kTimeout));
  LANEWAY_ASSIGN_OR_RETURN(const TimePoint start, ParseTime(flowing));
  LANEWAY_RETURN_IF_ERROR(meanwhile(start));
  loop->CloseInput();
  LANEWAY_ASSIGN_OR_RETURN(const std::string line, loop->AwaitLine(kReportLine, kTimeout));
  return ParseHeavyReport(line);
}

absl::StatusOr<HeavySamples> HeavyDriver::RunDuring(const std::string& target, std::size_t load,
                                                    Duration warm_up,
                                                    const Measurement& measure) const {
  std::vector<Window> windows;
  const auto meanwhile = [&](TimePoint flowing) -> absl::Status {
    LANEWAY_RETURN_IF_ERROR(SleepUntil(flowing + warm_up));
    LANEWAY_ASSIGN_OR_RETURN(windows, measure());
    return absl::OkStatus();
  };
  LANEWAY_ASSIGN_OR_RETURN(const HeavyReport report, RunPlan(target, {.loads = {load}}, meanwhile));

  std::vector<TimePoint> completions;
  for (const HeavyMessage& message : report.messages) {
    if (message.ok) completions.push_back(message.answered);
  }
  HeavySamples samples{.error_counts = report.error_counts};
  for (const Window& window : windows) samples.messages += Throughput(completions, window);
  return samples;
}

}  // namespace laneway::bench

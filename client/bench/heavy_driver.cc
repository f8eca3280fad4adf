#include "client/bench/heavy_driver.h"

#include <utility>

#include "client/bench/heavy_loop.h"
#include "client/bench/interrupt.h"
#include "client/bench/subcommand.h"
#include "core/status.h"
#include "core/tensor.h"
#include "core/text.h"

namespace laneway::bench {

absl::StatusOr<HeavyDriver> HeavyDriver::Create(Workload workload) {
  std::string contents;
  for (const Example& example : std::exchange(workload.examples, {})) {
    AppendBytesElement(*example.call.body, contents);
    AppendBytesElement(example.answer, contents);
  }
  LANEWAY_ASSIGN_OR_RETURN(Fd examples, MemoryFile(contents));
  return HeavyDriver(std::move(workload), std::move(examples));
}

absl::StatusOr<HeavySamples> HeavyDriver::RunDuring(const std::string& target, Duration warm_up,
                                                    const Measurement& measure) const {
  constexpr std::chrono::minutes kPatience{3};  // Longer than the client's own deadline.
  LANEWAY_ASSIGN_OR_RETURN(const auto loop,
                           Subcommand::Start(Cat("the client of ", Quote(workload_.model)),
                                             {kHeavyLoopCommand, target, Cat(workload_.tolerance)},
                                             {{examples_.get(), kExamplesFd}}));
  LANEWAY_RETURN_IF_ERROR(loop->AwaitLine(kFlowingLine, kPatience).status());
  LANEWAY_RETURN_IF_ERROR(SleepUntil(Clock::now() + warm_up));
  LANEWAY_ASSIGN_OR_RETURN(const std::vector<Window> windows, measure());
  loop->CloseInput();
  LANEWAY_ASSIGN_OR_RETURN(const std::string line, loop->AwaitLine(kReportLine, kPatience));
  LANEWAY_ASSIGN_OR_RETURN(const HeavyReport report, ParseHeavyReport(line));

  HeavySamples samples{.tally = report.tally};
  for (const Window& window : windows) samples.messages += Throughput(report.completions, window);
  return samples;
}

}  // namespace laneway::bench

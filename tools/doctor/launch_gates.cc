#include "tools/doctor/launch_gates.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/ipc/gate_environment.h"
#include "server/workers/gated_processes.h"
#include "tools/probe_process.h"

namespace laneway {

Found<LaunchGateTrial> TryLaunchGates(int device, TimePoint deadline) {
  // A closed gate holds work for up to 10 ms at a time.
  constexpr double kLeastWaitUs = 3000;
  if (!HasLaunchGates()) return absl::NotFoundError(Cat(kGateLibrary, " is not installed"));
  spdlog::set_level(spdlog::level::off);  // A server would log the probe's coming and going.
  const Config config{.lanes = {{.name = "fast"}, {.name = "bulk"}}};
  LANEWAY_ASSIGN_OR_RETURN(GateSignal gates, GateSignal::Create());
  ControlLoop control;
  Metrics metrics(config.lanes.size());
  GatedProcesses gated(config, gates, control, metrics);
  LANEWAY_RETURN_IF_ERROR(gated.Listen(Cat("doctor ", getpid())));

  ChildProcess::Options options;
  AddGateEnvironment(options, gated.socket(), GatedRole::kProgram, config.lanes.back().name);
  ProbeProcess probe(device, nullptr, std::move(options), deadline);
  LaunchGateTrial trial;
  LANEWAY_ASSIGN_OR_RETURN(trial.open, probe.Ask<probe::Latency>({probe::Topic::kCheap}));
  gates.SetWork(0, config.lanes.size(), {.elsewhere = true});
  LANEWAY_ASSIGN_OR_RETURN(trial.closed, probe.Ask<probe::Latency>({probe::Topic::kCheap}));
  const auto joined = gated.List();
  if (joined->empty()) return absl::UnavailableError("the driver did not load them into a program");
  if (joined->front().gates == 0) return absl::UnavailableError("CUPTI reported no launch");
  if (trial.closed.worst_us < kLeastWaitUs) {
    return absl::UnavailableError("a program's launches did not wait at a closed gate");
  }
  return trial;
}

}  // namespace laneway

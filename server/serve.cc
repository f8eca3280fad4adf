#include "server/serve.h"

#include <gperftools/malloc_extension.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <future>
#include <iostream>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"
#include "server/metrics/exporter.h"
#include "server/pool/supervisor.h"
#include "server/rpc/floor.h"
#include "server/rpc/front_end.h"
#include "server/rpc/request.h"
#include "server/stop_signals.h"

namespace laneway {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Duration kDrainLimit = seconds(25);  // Within the 30 s that Kubernetes allows.

void PrepareServerProcess() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("laneway"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  // Unmapping a large message's memory interrupts every core that runs one of this process's
  // threads, the pollers too. So memory is kept while traffic flows, and shed when it stops.
  MallocExtension::instance()->SetMemoryReleaseRate(0);
}

void LogSteering(ServerState& state, std::vector<TargetState>& logged) {
  const std::vector<std::string> news = state.steering.Lock()->TakeNews();
  for (const std::string& line : news) spdlog::info("{}", line);
  const ControllerView view = state.steering.Lock()->View();
  for (std::size_t i = 0; i < logged.size(); ++i) {
    const LaneView& lane = view.lanes[i];
    // A passing miss is for the metrics to show.
    const bool unreachable = lane.state == TargetState::kUnreachable;
    if (!unreachable && lane.state != TargetState::kMet) continue;
    if (std::exchange(logged[i], lane.state) == lane.state) continue;
    spdlog::log(unreachable ? spdlog::level::warn : spdlog::level::info,
                "lane {}: {} its p99 target of {}; its idle p99 is {}", state.config.lanes[i].name,
                unreachable ? "no setting can meet" : "again meets",
                RoughDuration(lane.target.value_or(Duration::zero())),
                RoughDuration(lane.idle_p99.value_or(Duration::zero())));
  }
}

void KeepHouseUntilStopped(ServerState& state, const FrontEnd& front_end, StopSignals& stop) {
  std::vector<TargetState> logged(state.config.lanes.size(), TargetState::kMet);
  for (TimePoint shed_at; !stop.Wait(seconds(1));) {
    LogSteering(state, logged);
    const TimePoint traffic = front_end.last_traffic();
    if (traffic == shed_at || Clock::now() - traffic < seconds(1)) continue;
    shed_at = traffic;
    MallocExtension::instance()->ReleaseFreeMemory();
    state.channel.ShedPages();
  }
}

// A command that will work when pasted, from where the user stands.
std::string CommandToTry(const ServerState& state, const Address& address) {
  const std::string relative = std::filesystem::proximate(ExecutablePath());
  const bool below = !relative.starts_with("..") && relative.find('/') != std::string::npos;
  const std::string program = below ? relative : ExecutablePath().native();
  const bool plain = program.find_first_of(" \t\"$&()*;<>?[\\]`{|}") == std::string::npos;
  const auto& models = state.config.models;
  const auto score = FindModel(state.config, "score", "");
  const bool usual = address.ToString() == DefaultConfig().listen.ToString();
  return Cat(plain ? program : Quote(program), " send ", models[score.value_or(0)].spec.name,
             " --random", usual ? "" : " --target " + address.ToString());
}

void Announce(const ServerState& state, const Address& grpc, const Address& metrics) {
  const WorkerReport& report = *state.report;
  for (const std::string& note : report.device.notes) spdlog::info("{}", note);
  for (const std::string& warning : state.cost_warnings) spdlog::warn("{}", warning);
  if (!state.polling && !state.config.polling) {
    spdlog::info("polling is off, since it needs {} usable cores and there are {}", kCoresToPoll,
                 UsableCores());
  }
  const bool gpu = report.device.kind == DeviceKind::kCuda;
  std::cout << "serving on "
            << (gpu ? Cat("the GPU (cuda:", report.device.index, ", ", report.device.name, ')')
                    : "the CPU")
            << " with isolation " << IsolationName(state.config.isolation) << '\n';
  for (std::size_t i = 0; i < report.lanes.size(); ++i) {
    std::cout << "  lane " << state.config.lanes[i].name << " (" << report.lanes[i].sms << " of "
              << report.device.sms << (gpu ? " SMs):" : " cores):");
    for (const ModelConfig& model : state.config.models) {
      if (model.lane == i)
        std::cout << ' ' << model.spec.name << (model.placed_by_cost ? " (until measured)" : "");
    }
    std::cout << '\n';
  }
  std::cout << "metrics on http://" << metrics.ToString() << "/metrics\n"
            << "listening on " << grpc.ToString() << '\n'
            << "try: " << CommandToTry(state, grpc) << '\n'
            << std::flush;
}

void Drain(ServerState& state, const Dispatcher& dispatcher, StopSignals& stop) {
  state.draining = true;
  spdlog::info("stopping, once the admitted messages are answered");
  for (const TimePoint limit = Clock::now() + kDrainLimit; dispatcher.busy();) {
    if (stop.Wait(milliseconds(5)) || Clock::now() > limit) return;
  }
}

}  // namespace

absl::Status Serve(Config config, bool exit_with_stdin) {
  PrepareServerProcess();
  StopSignals stop(exit_with_stdin);
  for (const std::string& warning : config.warnings) spdlog::warn("{}", warning);
  LANEWAY_ASSIGN_OR_RETURN(Channel channel,
                           Channel::Create(config.lanes.size(), config.max_message));
  ServerState state(std::move(config), std::move(channel));
  Dispatcher dispatcher(state);
  // The ports come first, so that a busy one is reported before the models have taken their time.
  LANEWAY_ASSIGN_OR_RETURN(const auto front_end, FrontEnd::Start(state, dispatcher));
  LANEWAY_ASSIGN_OR_RETURN(const auto exporter, Exporter::Start(state));

  std::promise<absl::Status> loading;
  std::future<absl::Status> loaded = loading.get_future();
  Supervisor supervisor(state, dispatcher,
                        [&](const absl::Status& end) { loading.set_value(end); });
  bool stopped = false;
  while (!stopped && loaded.wait_for(milliseconds(10)) != std::future_status::ready) {
    stopped = stop.Wait(Duration::zero());
  }
  if (!stopped) {
    LANEWAY_RETURN_IF_ERROR(loaded.get());
    Announce(state, front_end->address(), exporter->address());
    KeepHouseUntilStopped(state, *front_end, stop);
    Drain(state, dispatcher, stop);
  }
  dispatcher.Close(absl::UnavailableError("the server is shutting down"));
  supervisor.Stop(dispatcher.busy() ? Duration::zero() : seconds(3));
  return absl::OkStatus();
}

absl::Status ServeFloorOf(const std::optional<std::string>& model, Config config,
                          bool exit_with_stdin) {
  PrepareServerProcess();
  StopSignals stop(exit_with_stdin);
  config.lanes.resize(1);
  config.lanes[0].gpu_share.reset();
  config.isolation = Isolation::kStreams;
  if (model) {
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t index, FindModel(config, *model, ""));
    config.models = {config.models[index]};
    config.models[0].lane = 0;
  }
  LANEWAY_ASSIGN_OR_RETURN(Channel channel, Channel::Create(1, config.max_message));
  ServerState state(std::move(config), std::move(channel));
  std::optional<WorkerProcess> worker;
  if (model) {
    WorkerSetup setup = SetupFor(state);
    setup.floor = true;
    LANEWAY_ASSIGN_OR_RETURN(worker, WorkerProcess::Start(setup, state.channel));
    LANEWAY_ASSIGN_OR_RETURN(WorkerReport report, worker->AwaitReport(stop.fd()));
    state.Publish(std::move(report));
  }
  LANEWAY_ASSIGN_OR_RETURN(auto floor, Floor::Start(state));
  std::cout << "listening on " << floor->address().ToString() << '\n' << std::flush;
  while (!stop.Wait(std::chrono::hours(1))) continue;
  floor.reset();
  if (worker) worker->Stop(seconds(3));
  return absl::OkStatus();
}

}  // namespace laneway

#include "server/serve.h"

#include <spdlog/spdlog.h>

#include <future>
#include <iostream>

#include "core/status.h"
#include "server/announce.h"
#include "server/heap.h"
#include "server/log.h"
#include "server/metrics/exporter.h"
#include "server/news.h"
#include "server/pool/supervisor.h"
#include "server/pool/worker_setup.h"
#include "server/rpc/floor.h"
#include "server/rpc/front_end.h"
#include "server/rpc/tls.h"
#include "server/signals.h"

namespace laneway {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

void PrepareServerProcess(const Config& config) {
  StartLog(config.service.log);
  // Unmapping a large message's memory interrupts every core that runs one of this process's
  // threads, the pollers too. So memory is kept while traffic flows, and shed when it stops.
  KeepFreedMemory(config.warm_memory);
}

void KeepHouseUntilStopped(ServerState& state, const FrontEnd& front_end, Signals& signals) {
  News news(state);
  for (TimePoint shed_at; !signals.AwaitStop(seconds(1));) {
    if (signals.TakeHangUp()) state.orders.Post({ModelOrder::Kind::kReload});
    news.Gather();
    const TimePoint traffic = front_end.last_traffic();
    if (traffic == shed_at || Clock::now() - traffic < seconds(1)) continue;
    shed_at = traffic;
    ReleaseFreedMemory(state.config.warm_memory);
    for (const WorkerSeat& seat : state.workers) seat.channel.ShedPages();
  }
}

// Both waits end after `limit`, or at a signal.
void Drain(ServerState& state, Dispatcher& dispatcher, Supervisor& supervisor,
           const FrontEnd& front_end, Signals& signals, Duration limit) {
  state.draining = true;
  state.orders.Close();
  spdlog::info("stopping, once the admitted messages are answered");
  TimePoint deadline = Clock::now() + limit;
  const auto wait_while = [&](const auto& condition) {
    while (condition() && Clock::now() < deadline) {
      if (signals.AwaitStop(milliseconds(5))) deadline = {};
    }
  };
  wait_while([&] { return dispatcher.busy(); });
  dispatcher.Close(absl::UnavailableError("the server is shutting down"));
  supervisor.Stop(dispatcher.busy() ? Duration::zero() : seconds(3));
  wait_while([&] { return front_end.sending(); });
}

absl::StatusOr<WorkerProcess> StartFloorWorker(ServerState& state, Signals& signals) {
  Catalog catalog = *state.catalog();
  WorkerSetup setup = SetupFor(state, catalog, state.workers.front());
  setup.floor = true;
  setup.watch_neighbours = false;
  LANEWAY_ASSIGN_OR_RETURN(WorkerProcess worker,
                           WorkerProcess::Start(setup, state.workers.front().channel));
  while (!WaitReadable(worker.socket(), Clock::now() + milliseconds(10))) {
    if (signals.AwaitStop(Duration::zero())) return absl::CancelledError("stopped while loading");
  }
  LANEWAY_ASSIGN_OR_RETURN(catalog.report, ReceiveReport(worker.socket(), TimePoint::max()));
  catalog.loaded = true;
  state.Publish(std::move(catalog));
  return worker;
}

}  // namespace

absl::Status Serve(const ConfigSource& source, bool exit_with_stdin) {
  const auto read = [source]() -> absl::StatusOr<Config> {
    LANEWAY_ASSIGN_OR_RETURN(Config config, source());
    std::ranges::move(IgnoredByMode(config), std::back_inserter(config.warnings));
    return config;
  };
  LANEWAY_ASSIGN_OR_RETURN(Config config, read());
  PrepareServerProcess(config);
  Signals signals(exit_with_stdin);
  for (const std::string& warning : config.warnings) spdlog::warn("{}", warning);
  if (const auto warning = PlaintextWarning(config)) spdlog::warn("{}", *warning);
  LANEWAY_ASSIGN_OR_RETURN(const auto state, ServerState::Make(std::move(config)));
  Dispatcher dispatcher(*state);
  // The ports come first, so that a busy one is reported before the models have taken their time.
  LANEWAY_ASSIGN_OR_RETURN(const auto front_end,
                           FrontEnd::Start(*state, dispatcher, AllocatedBytes));
  const auto exporter = Exporter::Start(*state);
  if (!exporter.ok()) {
    state->orders.Close();
    return exporter.status();
  }

  std::promise<absl::Status> loading;
  std::future<absl::Status> loaded = loading.get_future();
  Supervisor supervisor(*state, dispatcher, read,
                        [&](const absl::Status& end) { loading.set_value(end); });
  bool stopped = false;
  while (!stopped && loaded.wait_for(milliseconds(10)) != std::future_status::ready) {
    stopped = signals.AwaitStop(Duration::zero());
  }
  if (!stopped) {
    LANEWAY_RETURN_IF_ERROR(loaded.get());
    Announce(*state, front_end->address(), (*exporter)->address());
    KeepHouseUntilStopped(*state, *front_end, signals);
  }
  Drain(*state, dispatcher, supervisor, *front_end, signals,
        stopped ? Duration::zero() : state->config.drain);
  return absl::OkStatus();
}

absl::Status ServeFloorOf(const std::optional<std::string>& model, Config config,
                          bool exit_with_stdin) {
  PrepareServerProcess(config);
  Signals signals(exit_with_stdin);
  config.lanes.resize(1);
  config.lanes[0].gpu_share.reset();
  config.isolation = Isolation::kStreams;
  config.rules.clear();
  for (ModelConfig& each : config.models) each.lane = 0;
  LANEWAY_ASSIGN_OR_RETURN(auto state, ServerState::Make(config));
  std::optional<WorkerProcess> worker;
  if (model) {
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t index, FindModel(*state->catalog(), *model, ""));
    config.models = {config.models[index]};
    LANEWAY_ASSIGN_OR_RETURN(state, ServerState::Make(config));
    LANEWAY_ASSIGN_OR_RETURN(worker, StartFloorWorker(*state, signals));
  }
  LANEWAY_ASSIGN_OR_RETURN(auto floor, Floor::Start(*state));
  std::cout << "listening on " << floor->address().ToString() << '\n' << std::flush;
  while (!signals.AwaitStop(std::chrono::hours(1))) continue;
  floor.reset();
  if (worker) {
    worker->Dismiss();
    (void)worker->AwaitExit(Clock::now() + seconds(3));
  }
  return absl::OkStatus();
}

}  // namespace laneway

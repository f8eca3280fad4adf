#include "server/app/serve.h"

#include <spdlog/spdlog.h>

#include <future>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/app/address_space.h"
#include "server/app/announce.h"
#include "server/app/drain.h"
#include "server/app/front_ends.h"
#include "server/app/heap.h"
#include "server/app/log.h"
#include "server/app/log_relay.h"
#include "server/app/metrics_endpoint.h"
#include "server/app/signals.h"
#include "server/app/status_log.h"
#include "server/net/file_limit.h"
#include "server/net/tls.h"
#include "server/service/model_calls.h"
#include "server/service/scrape.h"
#include "server/workers/supervisor_thread.h"

namespace laneway {
namespace {

using std::chrono::seconds;

// The parts beneath the front ends. Each is handed what it uses, and outlives those below it here.
struct ServerParts {
  ServerParts(Config loaded, GateSignal signal)
      : config(FixedSettings(loaded)),
        metrics(config.lanes.size()),
        catalogs(FirstCatalog(std::move(loaded), metrics)),
        gates(std::move(signal)) {}

  const Config config;
  Metrics metrics;
  CatalogStore catalogs;
  GateSignal gates;
  ModelControlQueue requests;
  WorkerTable workers;
  WorkerTable model_processes;
  ControlLoop control;
  GatedProcesses gated{config, gates, control, metrics};
  ProcessLauncher launcher{config, gates};
  Dispatcher dispatcher{config, metrics, control, gates};
  Service service{config, catalogs, control, dispatcher, metrics};
  const ServerView view{config,  catalogs, workers,  model_processes, gated,
                        metrics, service,  requests, control};
  ModelCalls model_calls{service, view};
};

void RunUntilStopped(ServerParts& parts, Signals& signals) {
  StatusLog status_log(parts.view, parts.metrics.neighbours);
  AddressSpaceWatch address_space;
  for (TimePoint shed_at; !signals.AwaitStop(seconds(1));) {
    if (signals.TakeHangUp()) parts.requests.Post({ModelControlRequest::Kind::kReload});
    CheckLogRelay();
    if (const absl::Status room = address_space.Check(Clock::now()); !room.ok()) {
      spdlog::warn("{}", Cat(WithAddressSpaceLimit(room).message()));
    }
    status_log.Update();
    const TimePoint traffic = parts.service.traffic().last_traffic();
    if (traffic == shed_at || Clock::now() - traffic < seconds(1)) continue;
    shed_at = traffic;
    ReleaseFreedMemory(parts.config.warm_memory);
    parts.dispatcher.ShedPages();
  }
}

absl::Status Run(ServerParts& parts, const ConfigSource& source, Signals& signals) {
  std::promise<absl::Status> loading;
  std::future<absl::Status> loaded = loading.get_future();
  Supervisor supervisor({parts.config,
                         {parts.catalogs, parts.control},
                         parts.launcher,
                         parts.dispatcher,
                         parts.workers,
                         parts.model_processes,
                         parts.requests,
                         parts.metrics,
                         source,
                         [&](const absl::Status& end) { loading.set_value(end); }});
  // The ports come first, so that a busy one is reported before the models have taken their time.
  LANEWAY_ASSIGN_OR_RETURN(
      const auto front_end,
      FrontEnds::Start(parts.service, parts.view, parts.requests, parts.metrics.connections));
  const auto endpoint = MetricsEndpoint::Start(parts.config.metrics, [&](Scrape& scrape) {
    AddServerMetrics(parts.view, scrape);
    scrape.AddFamilies(parts.model_calls.metrics().Collect());
    scrape.Counter("log_lines_dropped_total", "Lines that standard error did not take in time.", {},
                   DroppedLogLines());
  });
  absl::Status opened =
      endpoint.ok() ? parts.gated.Listen(front_end->grpc_address().ToString()) : endpoint.status();
  if (!opened.ok()) {
    parts.requests.Close();
    return opened;
  }
  parts.launcher.GateThrough(parts.gated.socket());
  parts.launcher.ServeCallsWith([&](Fd socket) { parts.model_calls.Serve(std::move(socket)); });

  const std::size_t models = parts.catalogs.Get()->config.models.size();
  spdlog::info("loading {} model{}", models, models == 1 ? "" : "s");
  SupervisorThread supervising(supervisor);
  AddressSpaceWatch address_space;
  absl::Status room;
  bool stopped = false;
  while (!stopped && loaded.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
    room = address_space.Check(Clock::now());
    stopped = !room.ok() || signals.AwaitStop(Duration::zero());
  }
  if (!stopped) {
    LANEWAY_RETURN_IF_ERROR(loaded.get());
    Announce(parts.view, front_end->grpc_address(), front_end->http_address(),
             (*endpoint)->address());
    RunUntilStopped(parts, signals);
  }

  parts.service.BeginDrain();
  parts.requests.Close();
  spdlog::info("stopping, once the admitted messages are answered");
  const absl::Status stopping = absl::UnavailableError("the server is shutting down");
  Drain({.now = Clock::now,
         .sleep = [&](Duration time) { return signals.AwaitStop(time); },
         .has_admitted = [&] { return parts.service.busy(); },
         .fail_waiting = [&] { parts.dispatcher.Close(stopping); },
         .stop_workers = [&](Duration grace) { supervising.Stop(grace); },
         .has_unsent = [&] { return parts.dispatcher.answering() || front_end->sending(); }},
        stopped ? Duration::zero() : parts.config.drain);
  return room;
}

}  // namespace

void PrepareServerProcess(const Config& config) {
  StartLog(config.service.log);
  // Unmapping a large message's memory interrupts every core that runs one of this process's
  // threads, the pollers too. So memory is kept while traffic flows, and shed when it stops.
  KeepFreedMemory(config.warm_memory);
}

absl::Status Serve(const ConfigSource& source, bool exit_with_stdin) {
  const auto read = [source]() -> absl::StatusOr<Config> {
    LANEWAY_ASSIGN_OR_RETURN(Config config, source());
    std::ranges::move(IgnoredByMode(config), std::back_inserter(config.warnings));
    return config;
  };
  LANEWAY_ASSIGN_OR_RETURN(Config config, read());
  LANEWAY_RETURN_IF_ERROR(CheckFileLimit(config));
  LANEWAY_RETURN_IF_ERROR(WithAddressSpaceLimit(CheckAddressSpace(config)));
  NameAddressSpaceLimitOnTerminate();
  LANEWAY_RETURN_IF_ERROR(StartLogRelay(config.service.log));
  PrepareServerProcess(config);
  Signals signals(exit_with_stdin);
  for (const std::string& warning : config.warnings) spdlog::warn("{}", warning);
  if (const auto warning = PlaintextWarning(config)) spdlog::warn("{}", *warning);
  LANEWAY_ASSIGN_OR_RETURN(GateSignal gates, GateSignal::Create());
  ServerParts parts(std::move(config), std::move(gates));
  LANEWAY_RETURN_IF_ERROR(parts.control.OpenTrace());
  return WithAddressSpaceLimit(Run(parts, read, signals));
}

}  // namespace laneway

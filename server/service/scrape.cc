#include "server/service/scrape.h"

#include <set>

#include "core/base/text.h"

namespace laneway {
namespace {

using Labels = Scrape::Labels;

constexpr double kNanosPerSecond = 1e9;

void AddOutcomes(Scrape& scrape, const Labels& route, const OutcomeCounts& outcomes) {
  for (std::size_t i = 0; i < kOutcomeNames.size(); ++i) {
    Labels labels = route;
    labels.push_back({"outcome", std::string(kOutcomeNames.at(i))});
    scrape.Counter("requests_total", "Messages answered, by how they ended.", labels, outcomes[i]);
  }
}

void AddHistograms(Scrape& scrape, const Labels& labels, const RouteMetrics& route) {
  scrape.Distribution("request_duration_seconds", "From receipt to reply, of successful messages.",
                      labels, route.total.Snapshot(), kNanosPerSecond);
  scrape.Distribution("queue_duration_seconds", "From receipt until the device began the batch.",
                      labels, route.queued.Snapshot(), kNanosPerSecond);
  scrape.Distribution("compute_duration_seconds", "Device time of a message's batch.", labels,
                      route.compute.Snapshot(), kNanosPerSecond);
  scrape.Distribution("batch_messages", "Messages in each batch.", labels,
                      route.batch_messages.Snapshot(), 1);
}

void AddPartHistograms(Scrape& scrape, const Labels& labels, const RouteMetrics& route) {
  scrape.Distribution("first_part_duration_seconds",
                      "From receipt to a streamed reply's first part.", labels,
                      route.first_part.Snapshot(), kNanosPerSecond);
  scrape.Distribution("part_interval_seconds", "From one part of a streamed reply to the next.",
                      labels, route.between_parts.Snapshot(), kNanosPerSecond);
}

void AddCounters(Scrape& scrape, const Labels& labels, const RouteMetrics& route) {
  AddOutcomes(scrape, labels, route.outcomes);
  scrape.Counter("gpu_busy_seconds_total", "Device time of all batches.", labels,
                 static_cast<double>(route.busy_ns) / kNanosPerSecond);
  scrape.Counter("gate_paused_seconds_total", "The part of the device time spent at gates.", labels,
                 static_cast<double>(route.paused_ns) / kNanosPerSecond);
  scrape.Counter("cut_operators_total", "Long operators that the worker ran in pieces.", labels,
                 route.cut_operators.load());
  scrape.Counter("graph_batches_total", "Batches that ran as a CUDA graph.", labels,
                 route.graph_batches.load());
  scrape.Counter("slices_total", "Slices that messages were cut into.", labels,
                 route.slices.load());
  scrape.Counter("moved_down_total", "Messages that their cost kept out of this lane.", labels,
                 route.moved_down.load());
  scrape.Counter("batch_splits_total", "Failed batches that were retried message by message.",
                 labels, route.split_batches.load());
}

bool WasUsed(const RouteMetrics& route) {
  for (std::size_t i = 0; i < kOutcomeNames.size(); ++i) {
    if (route.outcomes[i] != 0) return true;
  }
  return route.moved_down != 0 || route.busy_ns != 0;  // A pipeline's steps have no outcomes.
}

void AddLane(Scrape& scrape, const LaneConfig& lane, const LaneMetrics& metrics) {
  const Labels labels = {{"lane", lane.name}};
  scrape.Gauge("queue_messages", "Messages admitted and not yet answered.", labels,
               metrics.queue_messages.load());
  scrape.Gauge("queue_bytes", "Input bytes admitted and not yet answered.", labels,
               metrics.queue_bytes.load());
  scrape.Gauge("queue_limit_messages", "The lane's queue.messages.", labels, lane.queue.messages);
  scrape.Gauge("queue_limit_bytes", "The lane's queue.bytes.", labels, lane.queue.bytes);
}

void AddGatedProcesses(Scrape& scrape, const ServerView& server) {
  const auto processes = server.gated.List();
  for (std::size_t lane = 1; lane < server.config.lanes.size(); ++lane) {
    const Labels labels = {{"lane", server.config.lanes[lane].name}};
    const LaneMetrics& metrics = server.metrics.lanes[lane];
    scrape.Gauge("gated_processes", "Processes that wait at launch gates as this lane's work.",
                 labels, std::ranges::count(*processes, lane, &GatedProcess::lane));
    scrape.Counter("gated_process_paused_seconds_total",
                   "Time for which their gates were closed, summed over them.", labels,
                   static_cast<double>(metrics.process_paused_ns) / kNanosPerSecond);
    scrape.Counter("gated_process_cut_operators_total", "Long operators that they ran in pieces.",
                   labels, metrics.process_cut_operators.load());
  }
}

// These include idle and removed models, so they are there from the start and never fall.
void AddLaneHistograms(Scrape& scrape, const Config& config, const Metrics& metrics) {
  const std::map<std::string, const ModelMetrics*> models = metrics.Models();
  for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
    HistogramSnapshot total = Histogram(FineLatencyBounds()).Snapshot();
    HistogramSnapshot queued = Histogram(CoarseLatencyBounds()).Snapshot();
    for (const auto& [name, routes] : models) {
      total.Add((*routes)[lane].total.Snapshot());
      queued.Add((*routes)[lane].queued.Snapshot());
    }
    const Labels labels = {{"lane", config.lanes[lane].name}};
    scrape.Distribution("lane_request_duration_seconds",
                        "From receipt to reply, over all of a lane's models.", labels, total,
                        kNanosPerSecond);
    scrape.Distribution("lane_queue_duration_seconds",
                        "From receipt until the batch began, over all of a lane's models.", labels,
                        queued, kNanosPerSecond);
  }
}

// Gauges by model are those of the version that a request gets unless it names one.
bool IsDefaultVersion(const Catalog& catalog, std::size_t model) {
  return model < catalog.entries.size() && catalog.listed(model) &&
         FindModel(catalog, catalog.config.models[model].spec.name, "").value_or(SIZE_MAX) == model;
}

// A route's histograms have over 300 series, so a server with many models shows only those in use.
std::set<std::string> ModelsWithHistograms(const Catalog& catalog, TimePoint now) {
  constexpr std::size_t kFewModels = 16;
  constexpr Duration kIdleAfter = std::chrono::minutes(10);
  std::set<std::string> all;
  std::set<std::string> in_use;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    if (!catalog.listed(i)) continue;
    const std::string& name = catalog.config.models[i].spec.name;
    const VersionStatistics& statistics = *catalog.entries[i].statistics;
    all.insert(name);
    if (statistics.successes != 0 && now - statistics.last.load() < kIdleAfter) in_use.insert(name);
  }
  return all.size() <= kFewModels ? all : in_use;
}

// A model's counters in its own lane are there from its load, since rate() and increase() miss what
// a series has counted before its first sample. A route that only a rule or a priority leads to
// waits for its use.
void AddRoutes(Scrape& scrape, const Catalog& catalog) {
  const Config& config = catalog.config;
  const std::set<std::string> with_histograms = ModelsWithHistograms(catalog, Clock::now());
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    if (!IsDefaultVersion(catalog, i)) continue;
    const ModelConfig& model = config.models[i];
    for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
      const RouteMetrics& route = (*catalog.entries[i].metrics)[lane];
      if (lane != model.lane && !WasUsed(route)) continue;
      const Labels labels = {{"lane", config.lanes[lane].name}, {"model", model.spec.name}};
      AddCounters(scrape, labels, route);
      if (!with_histograms.contains(model.spec.name)) continue;
      AddHistograms(scrape, labels, route);
      if (catalog.report.models[i].streams) AddPartHistograms(scrape, labels, route);
    }
  }
}

void AddWorkers(Scrape& scrape, const ServerView& server) {
  std::uint64_t restarts = server.metrics.model_process_restarts;
  std::array<int, kWorkerPhaseNames.size()> phases{};
  for (const auto table = server.workers.Get(); const WorkerStatus& worker : *table) {
    restarts += worker.restarts;
    if (worker.role.standby) {
      scrape.Gauge("standby_ready", "1 while a standby worker can take over the first lane.", {},
                   worker.phase == WorkerPhase::kReady);
    } else {
      ++phases.at(static_cast<std::size_t>(worker.phase));
    }
  }
  scrape.Counter("worker_restarts_total", "Workers started in place of a lost one.", {}, restarts);
  for (std::size_t i = 0; i < phases.size(); ++i) {
    scrape.Gauge("workers", "Workers, by state.", {{"state", kWorkerPhaseNames.at(i)}},
                 phases.at(i));
  }
  for (const auto& [outcome, count] : {std::pair("ok", server.metrics.reloads_ok.load()),
                                       std::pair("failed", server.metrics.reloads_failed.load())}) {
    scrape.Counter("reloads_total", "Reloads and loads, by how they ended.", {{"outcome", outcome}},
                   count);
  }
}

void AddConnections(Scrape& scrape, const ConnectionMetrics& connections) {
  scrape.Gauge("connections", "Clients' connections that are open.", {}, connections.open.load());
  scrape.Gauge("connection_memory_bytes", "Memory that counts against connections.memory.", {},
               connections.memory.load());
  scrape.Counter("keep_warm_calls_total", "Calls that the server made to itself in light traffic.",
                 {}, connections.keep_warm_calls.load());
  for (const auto& [limit, count] : {std::pair("max", connections.refused.load()),
                                     std::pair("memory", connections.shed.load())}) {
    scrape.Counter("connections_closed_total", "Connections closed at a limit.", {{"limit", limit}},
                   count);
  }
}

void AddController(Scrape& scrape, const Catalog& catalog, const ControllerView& view) {
  const Config& config = catalog.config;
  for (std::size_t i = 0; i < view.lanes.size(); ++i) {
    const LaneView& lane = view.lanes[i];
    const Labels labels = {{"lane", config.lanes[i].name}};
    scrape.Gauge("lane_sms", "SMs that the lane was really granted.", labels, lane.sms);
    scrape.Counter("auto_changes_total", "Changes of setting by auto.", labels,
                   lane.setting_changes);
    if (lane.idle_p99) {
      scrape.Gauge("lane_idle_p99_seconds",
                   "Its recent p99, less stalls and the delay from later lanes.", labels,
                   ToSeconds(*lane.idle_p99));
    }
    if (!lane.target) continue;
    scrape.Gauge("lane_p99_target_seconds", "The p99 target in force.", labels,
                 ToSeconds(*lane.target));
    scrape.Gauge("lane_target_missed",
                 "1 while the recent p99 is over the target, or the lane answers nothing.", labels,
                 lane.state == TargetState::kMissed || lane.state == TargetState::kUnreachable);
    scrape.Gauge("lane_target_unreachable", "1 while auto has no setting that meets it.", labels,
                 lane.state == TargetState::kUnreachable);
  }
  for (const SettingView& chosen : view.settings) {
    if (!IsDefaultVersion(catalog, chosen.model)) continue;
    scrape.Gauge("auto_setting_info", "What auto last chose for a model in a lane, and why.",
                 {{"lane", config.lanes[chosen.lane].name},
                  {"model", config.models[chosen.model].spec.name},
                  {"isolation", std::string(IsolationName(chosen.isolation))},
                  {"sms", Cat(chosen.sms)},
                  {"slices", Cat(chosen.setting.slices)},
                  {"apart", chosen.setting.apart ? "true" : "false"},
                  {"reason", kReasonNames.at(static_cast<std::size_t>(chosen.why))}},
                 1);
  }
}

int VersionsOutOfService(const Catalog& catalog, const std::string& name) {
  int count = 0;
  for (const CatalogEntry& entry : catalog.entries) {
    if (entry.state == ModelState::kOutOfService && entry.setup.spec.name == name) ++count;
  }
  return count;
}

void AddDevice(Scrape& scrape, const ServerView& server, const Catalog& catalog) {
  const ControllerView view = server.control.View();
  AddController(scrape, catalog, view);
  const DeviceReport& device = catalog.report.device;
  scrape.Gauge("device_info", "The device, and the isolation mode in force.",
               {{"device", device.kind == DeviceKind::kCuda ? "cuda" : "cpu"},
                {"name", device.name},
                {"isolation", std::string(IsolationName(view.isolation))}},
               1);
  scrape.Gauge("gpu_sms", "SMs of the device; cores on the cpu device.", {}, device.sms);
  scrape.Gauge("gpu_memory_total_bytes", "Memory of the device.", {}, device.memory);
  scrape.Gauge("gpu_memory_used_bytes", "Memory in use on the device.", {},
               server.DeviceMemoryUsed());
  if (device.kind == DeviceKind::kCuda) {
    scrape.Gauge("gpu_neighbours", "Other processes that take turns with the server on the GPU.",
                 {}, server.metrics.neighbours.load());
  }
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    if (!IsDefaultVersion(catalog, i)) continue;
    const Labels labels = {{"model", catalog.config.models[i].spec.name}};
    scrape.Gauge("model_ready", "1 while the model takes messages.", labels,
                 server.ModelReady(catalog, i));
    scrape.Gauge("model_out_of_service", "Its versions that are out of service after a fault.",
                 labels, VersionsOutOfService(catalog, catalog.config.models[i].spec.name));
    scrape.Gauge("model_cost_seconds", "Uncontended device time at its latest size.", labels,
                 ToSeconds(view.models[i].cost));
    scrape.Gauge("model_graphs", "Shapes captured as CUDA graphs; 0 means eager.", labels,
                 GraphCount(catalog, i));
  }
}

}  // namespace

void AddServerMetrics(const ServerView& server, Scrape& scrape) {
  scrape.Gauge("build_info", "This build.",
               {{"version", LANEWAY_VERSION}, {"cuda", LANEWAY_CUDA_VERSION}}, 1);
  scrape.Gauge("ready", "1 while the server takes messages.", {}, server.ready());
  AddWorkers(scrape, server);
  AddGatedProcesses(scrape, server);
  AddConnections(scrape, server.metrics.connections);
  AddOutcomes(scrape, {{"lane", ""}, {"model", ""}}, server.metrics.unrouted);
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  for (std::size_t i = 0; i < catalog->config.lanes.size(); ++i) {
    AddLane(scrape, catalog->config.lanes[i], server.metrics.lanes[i]);
  }
  AddLaneHistograms(scrape, catalog->config, server.metrics);
  AddRoutes(scrape, *catalog);
  if (catalog->loaded) AddDevice(scrape, server, *catalog);
}

}  // namespace laneway

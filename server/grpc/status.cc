#include "server/grpc/status.h"

#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {
namespace {

void DescribeLatency(const HistogramSnapshot& nanoseconds, control::Latency& out) {
  out.set_count(nanoseconds.Count());
  out.set_p50_us(nanoseconds.Quantile(0.5) / 1000);
  out.set_p99_us(nanoseconds.Quantile(0.99) / 1000);
}

void DescribeLane(const Catalog& catalog, const Metrics& metrics, std::size_t lane,
                  control::Lane& out) {
  const LaneConfig& config = catalog.config.lanes[lane];
  out.set_name(config.name);
  if (config.gpu_share) out.set_gpu_share(FormatShare(*config.gpu_share));
  if (config.p99_target) out.set_p99_target(FormatLatencyTarget(*config.p99_target));
  out.set_queue_messages(metrics.lanes[lane].queue_messages);
  out.set_queue_bytes(metrics.lanes[lane].queue_bytes);
  out.set_max_queue_messages(config.queue.messages);
  out.set_max_queue_bytes(config.queue.bytes);
  out.set_grid_limit(catalog.report.lanes[lane].grid_limit);
  out.set_stream_priority(catalog.report.lanes[lane].stream_priority);
  HistogramSnapshot latency;
  for (const auto& [name, routes] : metrics.Models()) {
    const RouteMetrics& route = (*routes)[lane];
    latency.Add(route.total.Snapshot());
    out.set_busy_seconds(out.busy_seconds() + ToSeconds(Duration(route.busy_ns)));
    out.set_paused_seconds(out.paused_seconds() + ToSeconds(Duration(route.paused_ns)));
    for (std::size_t i = 0; i < kOutcomeNames.size(); ++i) {
      if (route.outcomes[i] == 0) continue;
      (*out.mutable_outcomes())[std::string(kOutcomeNames.at(i))] += route.outcomes[i];
    }
  }
  DescribeLatency(latency, *out.mutable_latency());
}

void DescribeModel(const Catalog& catalog, std::size_t index, control::Model& out) {
  constexpr std::array kStateNames = {"loading", "ready", "unloaded", "out of service"};
  const ModelConfig& config = catalog.config.models[index];
  const CatalogEntry& entry = catalog.entries[index];
  const ModelReport& loaded = catalog.report.models[index];
  out.set_name(config.spec.name);
  out.set_version(config.version);
  out.set_state(kStateNames.at(static_cast<std::size_t>(entry.state)));
  out.set_reason(entry.reason);
  out.set_handler(config.spec.handler);
  out.set_slice_rows(config.spec.slice_rows.value_or(0));
  out.set_lane(catalog.config.lanes[config.lane].name);
  out.set_description(loaded.description);
  out.set_max_batch(loaded.rows_independent ? config.spec.max_batch : 1);
  out.set_graphs(GraphCount(catalog, index));
  int failed = 0;
  for (const GraphCacheStatus& cache : entry.live->graph_caches) failed += cache.failed;
  if (failed != 0) {
    out.set_description(Cat(loaded.description, "; ", failed,
                            " of its shapes could not be captured, and the log says why"));
  }
  out.set_eager_reason(loaded.eager_reason);
  out.set_rows_independent(loaded.rows_independent);
  out.set_gates(loaded.gates);
  HistogramSnapshot latency;
  for (const RouteMetrics& route : *entry.metrics) latency.Add(route.total.Snapshot());
  DescribeLatency(latency, *out.mutable_latency());
}

void DescribeWorker(const ServerView& server, const WorkerStatus& worker, control::Worker& out) {
  out.set_pid(worker.pid);
  out.set_state(kWorkerPhaseNames.at(static_cast<std::size_t>(worker.phase)));
  out.set_restarts(worker.restarts);
  if (worker.role.lane) out.set_lane(server.config.lanes[*worker.role.lane].name);
  out.set_sms(worker.sms);
  out.set_mps_client(worker.mps);
}

void DescribeDevice(const ServerView& server, const DeviceReport& report, control::Device& out) {
  out.set_kind(report.kind == DeviceKind::kCuda ? "cuda" : "cpu");
  out.set_name(report.name);
  out.set_index(report.index);
  out.set_sms(report.sms);
  out.set_memory_bytes(report.memory);
  out.set_memory_used_bytes(server.DeviceMemoryUsed());
  out.set_neighbours(server.metrics.neighbours);
  out.set_pci_bus_id(report.pci_bus_id);
}

void DescribeGatedProcesses(const ServerView& server, control::StatusResponse& out) {
  out.set_gate_socket(server.gated.socket());
  for (const auto processes = server.gated.List(); const GatedProcess& process : *processes) {
    if (process.lane == 0) continue;
    control::GatedProcess& row = *out.add_gated_processes();
    row.set_pid(process.pid);
    row.set_name(process.name);
    row.set_lane(server.config.lanes[process.lane].name);
    row.set_launches(process.launches);
    row.set_gates(process.gates);
    row.set_cut_operators(process.cut_operators);
    row.set_paused_seconds(ToSeconds(process.paused));
  }
}

// Adds what the controller has learned and chosen.
void DescribeController(const ServerView& server, const Catalog& catalog,
                        control::StatusResponse& out) {
  const Config& config = catalog.config;
  const ControllerView view = server.control.View();
  out.set_isolation(std::string(IsolationName(view.isolation)));
  for (std::size_t i = 0; i < view.lanes.size(); ++i) {
    const LaneView& seen = view.lanes[i];
    control::Lane& lane = *out.mutable_lanes(static_cast<int>(i));
    lane.set_sms(seen.sms);
    lane.set_piece_us(ToMicros(server.control.policy()->pieces.at(i)));
    lane.set_target_us(ToMicros(seen.target.value_or(Duration::zero())));
    lane.set_idle_p99_us(ToMicros(seen.idle_p99.value_or(Duration::zero())));
    lane.set_target_state(kTargetStateNames.at(static_cast<std::size_t>(seen.state)));
  }
  auto model = out.mutable_models()->begin();
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    if (!catalog.listed(i)) continue;
    model->set_cost_us(ToMicros(view.models[i].cost));
    (model++)->set_lane(config.lanes[view.models[i].lane].name);
    for (const std::string& note : server.control.NotesOn(catalog, i)) out.add_notes(note);
  }
  for (const SettingView& chosen : view.settings) {
    if (chosen.model >= catalog.entries.size() || !catalog.listed(chosen.model)) continue;
    control::Setting& setting = *out.add_settings();
    setting.set_lane(config.lanes[chosen.lane].name);
    setting.set_model(config.models[chosen.model].spec.name);
    setting.set_isolation(std::string(IsolationName(chosen.isolation)));
    setting.set_sms(chosen.sms);
    setting.set_slices(chosen.setting.slices);
    setting.set_apart(chosen.setting.apart);
    setting.set_reason(kReasonTexts.at(static_cast<std::size_t>(chosen.why)));
  }
}

}  // namespace

absl::StatusOr<control::StatusResponse> Describe(const ServerView& server,
                                                 const control::StatusRequest& /*request*/) {
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  control::StatusResponse response;
  response.set_version(LANEWAY_VERSION);
  response.set_ready(server.ready());
  response.set_uptime_seconds(ToSeconds(Clock::now() - server.started));
  response.set_isolation_requested(std::string(IsolationName(server.config.isolation)));
  response.set_polling(server.config.polling == true);
  for (const std::string& warning : catalog->config.warnings) response.add_notes(warning);
  for (const std::string& note : catalog->report.device.notes) response.add_notes(note);
  if (const int count = server.metrics.neighbours; count != 0)
    response.add_notes(NeighbourWarning(count));
  if (const std::string error = server.requests.last_error(); !error.empty()) {
    response.add_notes("the last reload failed, and changed nothing: " + OneLine(error));
  }
  if (const std::string wait = server.requests.wait(); !wait.empty()) response.add_notes(wait);
  for (std::size_t i = 0; i < server.config.lanes.size(); ++i) {
    DescribeLane(*catalog, server.metrics, i, *response.add_lanes());
  }
  for (std::size_t i = 0; i < catalog->entries.size(); ++i) {
    if (catalog->listed(i)) DescribeModel(*catalog, i, *response.add_models());
  }
  for (const auto table = server.workers.Get(); const WorkerStatus& worker : *table) {
    if (!worker.role.standby) DescribeWorker(server, worker, *response.add_workers());
    if (worker.role.standby && worker.pid != 0)
      DescribeWorker(server, worker, *response.add_standby());
    if (!worker.note.empty()) response.add_notes(worker.note);
  }
  for (const auto table = server.model_processes.Get(); const WorkerStatus& process : *table) {
    const std::size_t model = process.role.model.value_or(SIZE_MAX);
    if (model >= catalog->entries.size() || !catalog->listed(model)) continue;
    DescribeWorker(server, process, *response.add_workers());
    response.mutable_workers()->rbegin()->set_model(catalog->config.models[model].spec.name);
  }
  if (catalog->loaded) {
    DescribeDevice(server, catalog->report.device, *response.mutable_device());
    DescribeController(server, *catalog, response);
    DescribeGatedProcesses(server, response);
  }
  return response;
}

}  // namespace laneway

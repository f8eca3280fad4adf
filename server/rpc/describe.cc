#include "server/rpc/describe.h"

#include "core/status.h"
#include "core/units.h"
#include "server/rpc/request.h"

namespace laneway {
namespace {

void DescribeTensor(const TensorSpec& spec, inference::ModelMetadataResponse::TensorMetadata& out) {
  out.set_name(spec.name);
  out.set_datatype(std::string(DataTypeName(spec.type)));
  out.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
}

void DescribeLatency(const HistogramSnapshot& nanoseconds, control::Latency& out) {
  out.set_count(nanoseconds.Count());
  out.set_p50_us(nanoseconds.Quantile(0.5) / 1000);
  out.set_p99_us(nanoseconds.Quantile(0.99) / 1000);
}

void DescribeLane(const LaneConfig& config, const LaneMetrics& metrics, control::Lane& out) {
  out.set_name(config.name);
  if (config.gpu_share) out.set_gpu_share(FormatShare(*config.gpu_share));
  if (config.p99_target) out.set_p99_target(FormatLatencyTarget(*config.p99_target));
  out.set_queue_messages(metrics.queue_messages);
  out.set_queue_bytes(metrics.queue_bytes);
  out.set_max_queue_messages(config.queue.messages);
  out.set_max_queue_bytes(config.queue.bytes);
  HistogramSnapshot latency;
  for (const RouteMetrics& route : metrics.models) {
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

void DescribeModel(const ServerState& state, std::size_t index, control::Model& out) {
  const ModelConfig& config = state.config.models[index];
  out.set_name(config.spec.name);
  out.set_handler(config.spec.handler);
  out.set_slice_rows(config.spec.slice_rows.value_or(0));
  out.set_lane(state.config.lanes[config.lane].name);
  HistogramSnapshot latency;
  for (const LaneMetrics& lane : state.metrics.lanes)
    latency.Add(lane.models[index].total.Snapshot());
  DescribeLatency(latency, *out.mutable_latency());
}

// Adds what only a worker knows.
void DescribeLoaded(const ServerState& state, const WorkerReport& report,
                    control::StatusResponse& out) {
  control::Device& device = *out.mutable_device();
  device.set_kind(report.device.kind == DeviceKind::kCuda ? "cuda" : "cpu");
  device.set_name(report.device.name);
  device.set_index(report.device.index);
  device.set_sms(report.device.sms);
  device.set_memory_bytes(report.device.memory);
  device.set_memory_used_bytes(state.channel.header().device_memory_used);
  for (const std::string& note : report.device.notes) out.add_notes(note);
  for (std::size_t i = 0; i < report.lanes.size(); ++i) {
    control::Lane& lane = *out.mutable_lanes(static_cast<int>(i));
    lane.set_grid_limit(report.lanes[i].grid_limit);
    lane.set_stream_priority(report.lanes[i].stream_priority);
  }
  for (std::size_t i = 0; i < report.models.size(); ++i) {
    const ModelReport& loaded = report.models[i];
    control::Model& model = *out.mutable_models(static_cast<int>(i));
    model.set_description(loaded.description);
    model.set_max_batch(loaded.rows_independent ? state.config.models[i].spec.max_batch : 1);
    model.set_graphs(loaded.graphs);
    model.set_eager_reason(loaded.eager_reason);
    model.set_rows_independent(loaded.rows_independent);
    model.set_gates(loaded.gates);
  }
}

// Adds what the controller has learned and chosen.
void DescribeSteering(const ServerState& state, control::StatusResponse& out) {
  const Config& config = state.config;
  const ControllerView view = state.steering.Lock()->View();
  out.set_isolation(std::string(IsolationName(view.isolation)));
  for (const std::string& warning : state.cost_warnings) out.add_notes(warning);
  for (std::size_t i = 0; i < view.lanes.size(); ++i) {
    const LaneView& seen = view.lanes[i];
    control::Lane& lane = *out.mutable_lanes(static_cast<int>(i));
    lane.set_sms(seen.sms);
    lane.set_target_us(ToMicros(seen.target.value_or(Duration::zero())));
    lane.set_idle_p99_us(ToMicros(seen.idle_p99.value_or(Duration::zero())));
    lane.set_target_state(kTargetStateNames.at(static_cast<std::size_t>(seen.state)));
  }
  for (std::size_t i = 0; i < view.models.size(); ++i) {
    control::Model& model = *out.mutable_models(static_cast<int>(i));
    model.set_cost_us(ToMicros(view.models[i].cost));
    model.set_lane(config.lanes[view.models[i].lane].name);
  }
  for (const SettingView& chosen : view.settings) {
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

absl::StatusOr<const WorkerReport*> LoadedReport(const ServerState& state) {
  if (const WorkerReport* report = state.report) return report;
  return absl::UnavailableError("the server is still loading its models");
}

absl::StatusOr<inference::ServerLiveResponse> Describe(
    const ServerState& /*state*/, const inference::ServerLiveRequest& /*request*/) {
  inference::ServerLiveResponse response;
  response.set_live(true);
  return response;
}

absl::StatusOr<inference::ServerReadyResponse> Describe(
    const ServerState& state, const inference::ServerReadyRequest& /*request*/) {
  inference::ServerReadyResponse response;
  response.set_ready(state.ready());
  return response;
}

absl::StatusOr<inference::ModelReadyResponse> Describe(
    const ServerState& state, const inference::ModelReadyRequest& request) {
  LANEWAY_RETURN_IF_ERROR(FindModel(state.config, request.name(), request.version()).status());
  inference::ModelReadyResponse response;
  response.set_ready(state.ready());
  return response;
}

absl::StatusOr<inference::ServerMetadataResponse> Describe(
    const ServerState& /*state*/, const inference::ServerMetadataRequest& /*request*/) {
  inference::ServerMetadataResponse response;
  response.set_name("laneway");
  response.set_version(LANEWAY_VERSION);
  response.add_extensions("schedule_policy");  // The `priority` and `timeout` parameters.
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> Describe(
    const ServerState& state, const inference::ModelMetadataRequest& request) {
  LANEWAY_ASSIGN_OR_RETURN(const std::size_t index,
                           FindModel(state.config, request.name(), request.version()));
  LANEWAY_ASSIGN_OR_RETURN(const WorkerReport* report, LoadedReport(state));
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  response.add_versions(kModelVersion);
  response.set_platform("laneway");
  const ModelReport& model = report->models[index];
  for (const TensorSpec& spec : model.inputs) DescribeTensor(spec, *response.add_inputs());
  for (const TensorSpec& spec : model.outputs) DescribeTensor(spec, *response.add_outputs());
  return response;
}

absl::StatusOr<control::StatusResponse> Describe(const ServerState& state,
                                                 const control::StatusRequest& /*request*/) {
  control::StatusResponse response;
  response.set_version(LANEWAY_VERSION);
  response.set_ready(state.ready());
  response.set_uptime_seconds(ToSeconds(Clock::now() - state.started));
  response.set_isolation_requested(std::string(IsolationName(state.config.isolation)));
  response.set_polling(state.polling);
  for (const std::string& warning : state.config.warnings) response.add_notes(warning);
  for (std::size_t i = 0; i < state.config.lanes.size(); ++i) {
    DescribeLane(state.config.lanes[i], state.metrics.lanes[i], *response.add_lanes());
  }
  for (std::size_t i = 0; i < state.config.models.size(); ++i) {
    DescribeModel(state, i, *response.add_models());
  }
  constexpr std::array<const char*, 3> kPhaseNames = {"starting", "ready", "lost"};
  control::Worker& worker = *response.add_workers();
  worker.set_pid(state.worker_pid);
  worker.set_state(kPhaseNames.at(static_cast<std::size_t>(state.worker_phase.load())));
  worker.set_restarts(state.metrics.worker_restarts);
  if (const WorkerReport* report = state.report) {
    DescribeLoaded(state, *report, response);
    DescribeSteering(state, response);
  }
  return response;
}

}  // namespace laneway

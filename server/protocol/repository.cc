#include "server/protocol/repository.h"

#include <algorithm>
#include <filesystem>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

static_assert(static_cast<int>(DataType::kBool) == inference::TYPE_BOOL &&
                  static_cast<int>(DataType::kBf16) == inference::TYPE_BF16,
              "the two enums have the same numbers");

// Triton's batch is the first dimension of every tensor, and its `dims` leave that out.
std::int64_t MaxBatchSize(const ModelConfig& config, const ModelReport& model) {
  const auto varies = [](const TensorSpec& spec) {
    return !spec.shape.empty() && spec.shape[0] == kAnySize;
  };
  if (!std::ranges::all_of(model.inputs, varies) || !std::ranges::all_of(model.outputs, varies)) {
    return 0;
  }
  if (config.repository && config.repository->max_batch_size) {
    return std::max(*config.repository->max_batch_size, model.max_batch_size);
  }
  return model.rows_independent ? config.spec.max_batch : 0;
}

// Keeps what else `out` has on each of them, from a config.pbtxt.
template <typename List>
void DescribeTensors(const std::vector<TensorSpec>& specs, bool batched, List& out) {
  List listed;
  listed.Swap(&out);
  for (const TensorSpec& spec : specs) {
    auto& tensor = *out.Add();
    for (const auto& each : listed) {
      if (each.name() == spec.name) tensor = each;
    }
    tensor.clear_dims();
    tensor.set_name(spec.name);
    tensor.set_data_type(static_cast<inference::DataType>(spec.type));
    tensor.mutable_dims()->Add(spec.shape.begin() + (batched ? 1 : 0), spec.shape.end());
    if constexpr (requires { tensor.optional(); }) tensor.set_optional(spec.optional);
  }
}

void DescribeLanes(const Config& config, std::size_t usual, inference::ModelDynamicBatching& out) {
  out.set_priority_levels(config.lanes.size());
  out.set_default_priority_level(usual + 1);
  for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
    const QueueConfig& queue = config.lanes[lane].queue;
    inference::ModelQueuePolicy& policy = (*out.mutable_priority_queue_policy())[lane + 1];
    policy.set_default_timeout_microseconds(queue.timeout / std::chrono::microseconds(1));
    policy.set_allow_timeout_override(true);
    policy.set_max_queue_size(static_cast<std::uint32_t>(queue.messages));
  }
}

void DescribeStatistics(const VersionStatistics& counted, inference::ModelStatistics& out) {
  const auto set = [](inference::StatisticDuration* total, std::uint64_t count, std::int64_t ns) {
    total->set_count(count);
    total->set_ns(static_cast<std::uint64_t>(ns));
  };
  const std::uint64_t successes = counted.successes;
  if (successes != 0) {
    const auto last = std::chrono::system_clock::now() - (Clock::now() - counted.last.load());
    out.set_last_inference(last.time_since_epoch() / std::chrono::milliseconds(1));
  }
  out.set_inference_count(counted.rows);
  out.set_execution_count(counted.executions);
  inference::InferStatistics& times = *out.mutable_inference_stats();
  set(times.mutable_success(), successes, counted.success_ns);
  set(times.mutable_fail(), counted.failures, counted.failure_ns);
  set(times.mutable_queue(), successes, counted.queue_ns);
  set(times.mutable_compute_input(), successes, 0);  // Copies are not timed apart.
  set(times.mutable_compute_infer(), successes, counted.compute_ns);
  set(times.mutable_compute_output(), successes, 0);
}

absl::Status CheckRepository(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  return absl::UnimplementedError(
      "repository_name is not supported: the configuration is the only repository");
}

absl::StatusOr<ModelControlRequest> CheckedRequest(const ServerView& server,
                                                   ModelControlRequest::Kind kind,
                                                   const auto& request) {
  if (!server.config.service.model_control) {
    return absl::UnimplementedError(
        "loading and unloading by clients is off; `model_control: on` in the configuration allows "
        "it");
  }
  LANEWAY_RETURN_IF_ERROR(CheckRepository(request.repository_name()));
  for (const auto& parameter : request.parameters()) {
    // Triton unloads only the steps that it loaded for an ensemble's sake. Here there are none.
    if (kind == ModelControlRequest::Kind::kUnload && parameter.first == "unload_dependents")
      continue;
    return absl::UnimplementedError(
        Cat("the parameter ", Quote(parameter.first),
            " is not supported: a model is loaded only as the server's configuration names it"));
  }
  return ModelControlRequest{kind, request.model_name()};
}

}  // namespace

absl::StatusOr<inference::ModelConfigResponse> Describe(
    const ServerView& server, const inference::ModelConfigRequest& request) {
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  LANEWAY_ASSIGN_OR_RETURN(const std::size_t index,
                           FindModel(*catalog, request.name(), request.version()));
  LANEWAY_RETURN_IF_ERROR(CheckInService(*catalog, index));
  const ModelConfig& model = catalog->config.models[index];
  const ModelReport& report = catalog->report.models[index];
  inference::ModelConfigResponse response;
  inference::ModelConfig& out = *response.mutable_config();
  if (!model.repository || !out.ParseFromString(model.repository->encoded)) {
    out.Clear();
    out.set_name(model.spec.name);
    out.set_platform("laneway");
    out.set_backend(OneLine(std::filesystem::path(model.spec.handler).filename().native()));
  }
  if (report.streams) out.mutable_model_transaction_policy()->set_decoupled(true);
  out.set_max_batch_size(static_cast<std::int32_t>(MaxBatchSize(model, report)));
  const bool batched = out.max_batch_size() != 0;
  DescribeTensors(report.inputs, batched, *out.mutable_input());
  DescribeTensors(report.outputs, batched, *out.mutable_output());
  if (batched && report.rows_independent && !out.has_dynamic_batching()) {
    DescribeLanes(catalog->config, model.lane, *out.mutable_dynamic_batching());
  }
  if (!out.instance_group().empty() || model.spec.is_pipeline()) return response;
  inference::ModelInstanceGroup& group = *out.add_instance_group();
  const bool gpu = catalog->report.device.kind == DeviceKind::kCuda;
  group.set_name(catalog->config.lanes[model.lane].name);
  group.set_count(model.spec.has_own_process()
                      ? static_cast<std::int32_t>(model.spec.instances)
                      : static_cast<std::int32_t>(WorkersOf(catalog->config, model.lane)));
  group.set_kind(gpu ? inference::ModelInstanceGroup::KIND_GPU
                     : inference::ModelInstanceGroup::KIND_CPU);
  if (gpu) group.add_gpus(catalog->report.device.index);
  return response;
}

absl::StatusOr<inference::ModelStatisticsResponse> Describe(
    const ServerView& server, const inference::ModelStatisticsRequest& request) {
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  if (!request.name().empty()) {
    LANEWAY_RETURN_IF_ERROR(FindModel(*catalog, request.name(), request.version()).status());
  }
  inference::ModelStatisticsResponse response;
  for (std::size_t i = 0; i < catalog->entries.size(); ++i) {
    const ModelConfig& model = catalog->config.models[i];
    const std::string version = std::to_string(model.version);
    if (!catalog->listed(i) || (!request.name().empty() && request.name() != model.spec.name) ||
        (!request.version().empty() && request.version() != version)) {
      continue;
    }
    inference::ModelStatistics& out = *response.add_model_stats();
    out.set_name(model.spec.name);
    out.set_version(version);
    DescribeStatistics(*catalog->entries[i].statistics, out);
  }
  return response;
}

absl::StatusOr<inference::RepositoryIndexResponse> Describe(
    const ServerView& server, const inference::RepositoryIndexRequest& request) {
  LANEWAY_RETURN_IF_ERROR(CheckRepository(request.repository_name()));
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  inference::RepositoryIndexResponse response;
  for (std::size_t i = 0; i < catalog->entries.size(); ++i) {
    const CatalogEntry& entry = catalog->entries[i];
    const bool ready = server.ModelReady(*catalog, i);
    if (!catalog->listed(i) || (request.ready() && !ready)) continue;
    auto& out = *response.add_models();
    out.set_name(catalog->config.models[i].spec.name);
    out.set_version(std::to_string(catalog->config.models[i].version));
    if (ready) {
      out.set_state("READY");
    } else {
      out.set_state(entry.state == ModelState::kLoading ? "LOADING" : "UNAVAILABLE");
      const char* passing =
          server.service.draining() ? "the server is shutting down" : "it has no worker";
      out.set_reason(entry.state == ModelState::kReady ? passing : OneLine(entry.reason));
    }
  }
  return response;
}

absl::StatusOr<ModelControlRequest> ModelControlFor(
    const ServerView& server, const inference::RepositoryModelLoadRequest& request) {
  return CheckedRequest(server, ModelControlRequest::Kind::kLoad, request);
}

absl::StatusOr<ModelControlRequest> ModelControlFor(
    const ServerView& server, const inference::RepositoryModelUnloadRequest& request) {
  return CheckedRequest(server, ModelControlRequest::Kind::kUnload, request);
}

}  // namespace laneway

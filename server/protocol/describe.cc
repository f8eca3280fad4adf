#include "server/protocol/describe.h"

#include "core/base/status.h"

namespace laneway {
namespace {

void DescribeTensor(const TensorSpec& spec, inference::ModelMetadataResponse::TensorMetadata& out) {
  out.set_name(spec.name);
  out.set_datatype(std::string(DataTypeName(spec.type)));
  out.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
}

}  // namespace

absl::StatusOr<inference::ServerLiveResponse> Describe(
    const ServerView& /*state*/, const inference::ServerLiveRequest& /*request*/) {
  inference::ServerLiveResponse response;
  response.set_live(true);
  return response;
}

absl::StatusOr<inference::ServerReadyResponse> Describe(
    const ServerView& server, const inference::ServerReadyRequest& /*request*/) {
  inference::ServerReadyResponse response;
  response.set_ready(server.ready());
  return response;
}

absl::StatusOr<inference::ModelReadyResponse> Describe(
    const ServerView& server, const inference::ModelReadyRequest& request) {
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  const absl::StatusOr<std::size_t> index = FindModel(*catalog, request.name(), request.version());
  // Where clients load models, they ask this first, of one that may be new to the file.
  if (!index.ok() && !server.config.service.model_control) return index.status();
  inference::ModelReadyResponse response;
  response.set_ready(index.ok() && server.ModelReady(*catalog, *index));
  return response;
}

absl::StatusOr<inference::ServerMetadataResponse> Describe(
    const ServerView& server, const inference::ServerMetadataRequest& /*request*/) {
  inference::ServerMetadataResponse response;
  response.set_name("laneway");
  response.set_version(LANEWAY_VERSION);
  response.add_extensions("schedule_policy");  // The `priority` and `timeout` parameters.
  response.add_extensions("model_configuration");
  response.add_extensions("statistics");
  response.add_extensions("classification");
  if (server.config.service.model_control) response.add_extensions("model_repository");
  if (server.config.service.shared_regions != 0) response.add_extensions("system_shared_memory");
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> Describe(
    const ServerView& server, const inference::ModelMetadataRequest& request) {
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  LANEWAY_ASSIGN_OR_RETURN(const std::size_t index,
                           FindModel(*catalog, request.name(), request.version()));
  LANEWAY_RETURN_IF_ERROR(CheckInService(*catalog, index));
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  for (std::size_t i = 0; i < catalog->entries.size(); ++i) {
    const ModelConfig& each = catalog->config.models[i];
    if (each.spec.name != request.name() || !CheckInService(*catalog, i).ok()) continue;
    response.add_versions(std::to_string(each.version));
  }
  response.set_platform("laneway");
  const ModelReport& model = catalog->report.models[index];
  if (model.streams) (*response.mutable_properties())["streams"] = "true";
  for (const TensorSpec& spec : model.inputs) {
    DescribeTensor(spec, *response.add_inputs());
    if (spec.optional) (*response.mutable_properties())["optional:" + spec.name] = "true";
  }
  for (const TensorSpec& spec : model.outputs) DescribeTensor(spec, *response.add_outputs());
  return response;
}

absl::StatusOr<inference::SystemSharedMemoryStatusResponse> Describe(
    const ServerView& server, const inference::SystemSharedMemoryStatusRequest& request) {
  LANEWAY_ASSIGN_OR_RETURN(const auto regions, server.service.regions().List(request.name()));
  inference::SystemSharedMemoryStatusResponse response;
  for (const auto& region : regions) {
    auto& listed = (*response.mutable_regions())[region->name];
    listed.set_name(region->name);
    listed.set_key(region->key);
    listed.set_offset(region->offset);
    listed.set_byte_size(region->bytes);
  }
  return response;
}

}  // namespace laneway

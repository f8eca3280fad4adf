// Triton's view of the models: their configurations, statistics and states. None of these waits.
#pragma once

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/state.h"

namespace laneway {

absl::StatusOr<inference::ModelConfigResponse> Describe(
    const ServerState& state, const inference::ModelConfigRequest& request);
absl::StatusOr<inference::ModelStatisticsResponse> Describe(
    const ServerState& state, const inference::ModelStatisticsRequest& request);
absl::StatusOr<inference::RepositoryIndexResponse> Describe(
    const ServerState& state, const inference::RepositoryIndexRequest& request);

// What the request asks of the supervisor, if the configuration allows it.
absl::StatusOr<ModelOrder> OrderFor(const ServerState& state,
                                    const inference::RepositoryModelLoadRequest& request);
absl::StatusOr<ModelOrder> OrderFor(const ServerState& state,
                                    const inference::RepositoryModelUnloadRequest& request);

}  // namespace laneway

// Triton's view of the models: their configurations, statistics and states. None of these waits.
#pragma once

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/service/server_view.h"

namespace laneway {

absl::StatusOr<inference::ModelConfigResponse> Describe(
    const ServerView& server, const inference::ModelConfigRequest& request);
absl::StatusOr<inference::ModelStatisticsResponse> Describe(
    const ServerView& server, const inference::ModelStatisticsRequest& request);
absl::StatusOr<inference::RepositoryIndexResponse> Describe(
    const ServerView& server, const inference::RepositoryIndexRequest& request);

// What the request asks of the supervisor, if the configuration allows it.
absl::StatusOr<ModelControlRequest> ModelControlFor(
    const ServerView& server, const inference::RepositoryModelLoadRequest& request);
absl::StatusOr<ModelControlRequest> ModelControlFor(
    const ServerView& server, const inference::RepositoryModelUnloadRequest& request);

}  // namespace laneway

// The calls that only describe the server. None waits.
#pragma once

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/service/server_view.h"

namespace laneway {

absl::StatusOr<inference::ServerLiveResponse> Describe(const ServerView& server,
                                                       const inference::ServerLiveRequest& request);
absl::StatusOr<inference::ServerReadyResponse> Describe(
    const ServerView& server, const inference::ServerReadyRequest& request);
absl::StatusOr<inference::ModelReadyResponse> Describe(const ServerView& server,
                                                       const inference::ModelReadyRequest& request);
absl::StatusOr<inference::ServerMetadataResponse> Describe(
    const ServerView& server, const inference::ServerMetadataRequest& request);
absl::StatusOr<inference::ModelMetadataResponse> Describe(
    const ServerView& server, const inference::ModelMetadataRequest& request);
absl::StatusOr<inference::SystemSharedMemoryStatusResponse> Describe(
    const ServerView& server, const inference::SystemSharedMemoryStatusRequest& request);

}  // namespace laneway

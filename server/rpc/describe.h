// The calls that only describe the server. None waits.
#pragma once

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/state.h"

namespace laneway {

absl::StatusOr<inference::ServerLiveResponse> Describe(const ServerState& state,
                                                       const inference::ServerLiveRequest& request);
absl::StatusOr<inference::ServerReadyResponse> Describe(
    const ServerState& state, const inference::ServerReadyRequest& request);
absl::StatusOr<inference::ModelReadyResponse> Describe(const ServerState& state,
                                                       const inference::ModelReadyRequest& request);
absl::StatusOr<inference::ServerMetadataResponse> Describe(
    const ServerState& state, const inference::ServerMetadataRequest& request);
absl::StatusOr<inference::ModelMetadataResponse> Describe(
    const ServerState& state, const inference::ModelMetadataRequest& request);

}  // namespace laneway

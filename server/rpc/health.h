// gRPC's standard health service. gRPC's own implementation would bring threads that take the
// sockets from the pollers.
#pragma once

#include <absl/status/statusor.h>

#include "proto/health.pb.h"
#include "server/state.h"

namespace laneway {

// The services "" and "readiness" follow ServerState::ready(), and "liveness" is always SERVING.
absl::StatusOr<grpc::health::v1::HealthCheckResponse> Describe(
    const ServerState& state, const grpc::health::v1::HealthCheckRequest& request);

}  // namespace laneway

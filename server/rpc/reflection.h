// gRPC's standard reflection service. gRPC's own implementation would give each call a thread,
// which takes the sockets from the pollers while it waits.
#pragma once

#include "proto/reflection.pb.h"

namespace laneway {

grpc::reflection::v1::ServerReflectionResponse Reflect(
    const grpc::reflection::v1::ServerReflectionRequest& request);

}  // namespace laneway

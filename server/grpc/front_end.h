// The gRPC server.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "server/protocol/front_end.h"

namespace laneway {

class GrpcFrontEnd : public FrontEnd {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcFrontEnd>> Start(const Wiring& wiring);

  // Call it ten times a second, so that streams hear of a drain or a change of health.
  virtual void Tick() = 0;
};

}  // namespace laneway

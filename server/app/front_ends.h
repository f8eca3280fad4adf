// The ports that clients reach, with the limits that they share.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>

#include "server/grpc/front_end.h"

namespace laneway {

// Destroying it waits until the service has answered every message, so close the lanes and stop the
// workers first.
class FrontEnds {
 public:
  // The arguments must outlive it. If it fails, it has closed `requests`.
  static absl::StatusOr<std::unique_ptr<FrontEnds>> Start(Service& service,
                                                          const ServerView& server,
                                                          ModelControlQueue& requests,
                                                          ConnectionMetrics& metrics);
  FrontEnds(const Config& config, ConnectionMetrics& metrics) : connections_(config, metrics) {}
  FrontEnds(const FrontEnds&) = delete;
  FrontEnds& operator=(const FrontEnds&) = delete;
  ~FrontEnds() { monitor_.Stop(); }

  [[nodiscard]] const Address& grpc_address() const { return grpc_->address(); }
  [[nodiscard]] std::optional<Address> http_address() const {
    return http_ ? std::optional(http_->address()) : std::nullopt;
  }
  // Whether some reply has yet to be written to its connection.
  [[nodiscard]] bool sending() const { return grpc_->sending() || (http_ && http_->sending()); }

 private:
  Connections connections_;
  MemoryMonitor monitor_{connections_};
  std::unique_ptr<GrpcFrontEnd> grpc_;
  std::unique_ptr<FrontEnd> http_;  // Null unless the configuration opens the port.
};

}  // namespace laneway

// A message as it came, which gRPC has neither inflated nor parsed: it would do both on a polling
// thread, and with no bound on the memory that they take.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/cord.h>

#include "core/base/status.h"
#include "server/net/wire_limits.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace laneway {

// For any request but an inference's.
absl::Status ParseControl(const Payload& payload, google::protobuf::Message& request);

template <typename Request>
absl::StatusOr<Request> ParseControl(const Payload& payload) {
  Request request;
  LANEWAY_RETURN_IF_ERROR(ParseControl(payload, request));
  return request;
}

}  // namespace laneway

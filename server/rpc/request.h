// Checks an inference request against its model. Nothing in a request is trusted.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "core/channel/batch.h"
#include "core/channel/messages.h"
#include "server/rpc/wire_request.h"

namespace laneway {

struct ValidRequest {
  Inputs inputs;
  absl::InlinedVector<std::size_t, 4> outputs;  // Those to send, as indices into the declared.
  std::uint64_t priority = 0;
  std::optional<Duration> timeout;
};

// INVALID_ARGUMENT, or UNIMPLEMENTED for an extension of the protocol that would change the result.
// It allocates in proportion to the request's own size only, never to a shape that it claims.
absl::StatusOr<ValidRequest> ValidateRequest(const WireRequest& wire, const ModelReport& model);

}  // namespace laneway

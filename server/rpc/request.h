// Checks an inference request against its model. Nothing in a request is trusted.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "core/channel/batch.h"
#include "core/channel/messages.h"
#include "server/rpc/regions.h"
#include "server/rpc/wire_request.h"

namespace laneway {

// A tensor that is in shared memory, and not in the request or the reply.
struct SharedTensor {
  std::size_t index = 0;  // Into the declared inputs, or outputs.
  RegionPart part;
};

struct ValidRequest {
  Inputs inputs;  // The shared ones have no data until FetchSharedInputs.
  absl::InlinedVector<std::size_t, 4> outputs;  // Those to send, as indices into the declared.
  std::vector<SharedTensor> shared_inputs;
  std::vector<SharedTensor> shared_outputs;
  std::uint64_t bytes = 0;  // Of all the inputs.
  std::uint64_t shared_bytes = 0;
  std::uint64_t priority = 0;
  std::optional<Duration> timeout;
};

// INVALID_ARGUMENT, or UNIMPLEMENTED for an extension of the protocol that would change the result.
// It allocates in proportion to the request's own size only, never to a shape that it claims. Typed
// and shared inputs, which must be copied, are RESOURCE_EXHAUSTED beyond `max_message`.
absl::StatusOr<ValidRequest> ValidateRequest(const WireRequest& wire, const ModelReport& model,
                                             std::uint64_t max_message, const Regions& regions);

// The part of that which reads `priority` and `timeout`.
absl::Status ReadUrgency(const wire::InferRequest& head, ValidRequest& valid);

// Copies the shared inputs, and checks the copies, which their client can no longer change.
absl::Status FetchSharedInputs(ValidRequest& valid, const ModelReport& model);

}  // namespace laneway

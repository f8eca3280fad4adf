// Checks a request against its model.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <vector>

#include "core/ipc/messages.h"
#include "server/service/regions.h"
#include "server/service/request.h"

namespace laneway {

// A tensor that is in shared memory, and not in the request or the reply.
struct SharedTensor {
  std::size_t index = 0;  // Into the declared inputs, or outputs.
  RegionPart part;
};

struct ClassCount {
  std::size_t output = 0;
  std::uint64_t count = 0;
};

struct ValidRequest {
  Inputs inputs;  // The shared ones have no data until FetchSharedInputs.
  absl::InlinedVector<std::size_t, 4> outputs;  // Those to send, as indices into the declared.
  std::vector<SharedTensor> shared_inputs;
  std::vector<SharedTensor> shared_outputs;
  std::vector<ClassCount> classes;
  std::uint64_t bytes = 0;  // Of all the inputs.
  std::uint64_t shared_bytes = 0;
};

// Takes the inputs' data out of `request`. It allocates in proportion to the request's own size
// only, never to a shape that it claims. Shared inputs, which must be copied, are
// RESOURCE_EXHAUSTED beyond `max_message`.
absl::StatusOr<ValidRequest> ValidateRequest(Request& request, const ModelReport& model,
                                             std::uint64_t max_message, const Regions& regions);

// The same checks for the inputs that a pipeline has gathered for a step, whose types are right.
absl::Status ValidateStep(Inputs& inputs, const ModelReport& model);

// Both of those make this check for a model whose rows are independent.
absl::Status CheckRowsAgree(const Inputs& inputs, const ModelReport& model);

// RESOURCE_EXHAUSTED if an input of `more` bytes takes a message of `bytes` over `max_message`.
absl::Status CheckRoom(std::uint64_t bytes, std::uint64_t more, std::uint64_t max_message);

// Copies the shared inputs, and checks the copies, which their client can no longer change.
absl::Status FetchSharedInputs(ValidRequest& valid, const ModelReport& model);

}  // namespace laneway

// Checks an inference request against its model. Nothing in a request is trusted.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "core/channel/batch.h"
#include "core/channel/messages.h"
#include "server/config/config.h"
#include "server/rpc/wire_request.h"

namespace laneway {

// Every model has this one version.
inline constexpr const char* kModelVersion = "1";

// An index into config.models, or NOT_FOUND.
absl::StatusOr<std::size_t> FindModel(const Config& config, const std::string& name,
                                      const std::string& version);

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

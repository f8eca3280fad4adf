// The answer to an inference request, as bytes for the wire.
#pragma once

#include <absl/status/status.h>

#include <span>
#include <string>

#include "core/channel/batch.h"
#include "core/clock.h"

namespace laneway {

struct ReplyParts {
  const std::string& model;
  std::int64_t version;
  const std::string& id;
  const std::string& lane;
  Duration queued;
  Duration compute;
  std::span<const TensorSpec> specs;
  const Tensors& outputs;
  std::span<const std::size_t> chosen;  // Indices into both.
  bool streamed = false;
};

// A serialised ModelInferResponse, or if `streamed` a ModelStreamInferResponse. It copies the
// outputs once.
std::string EncodeReply(const ReplyParts& parts);

// A serialised ModelStreamInferResponse.
std::string EncodeStreamError(const std::string& id, const absl::Status& error);

}  // namespace laneway

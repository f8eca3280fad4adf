// Parses a ModelInferRequest without copying its large tensors.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/cord.h>

#include <vector>

#include "proto/inference.pb.h"

namespace laneway {

struct WireRequest {
  inference::ModelInferRequest head;  // All but raw_input_contents.
  std::vector<absl::Cord> raw_inputs;
};

// Large entries of the result share `wire`'s memory.
absl::StatusOr<WireRequest> ParseRequest(const absl::Cord& wire);

// The model_name alone. Empty if it is not among the first fields, where every protobuf library
// puts it.
std::string PeekModelName(const absl::Cord& wire);

}  // namespace laneway

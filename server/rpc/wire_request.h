// Parses a ModelInferRequest without copying its large tensors.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/cord.h>

#include <vector>

#include "proto/wire_request.pb.h"

namespace laneway {

inline constexpr std::size_t kLongestId = 1024;

struct WireRequest {
  wire::InferRequest head;  // All but raw_input_contents.
  std::vector<absl::Cord> raw_inputs;
};

// Large entries of the result share `wire`'s memory. The rest takes at most twice its size, and
// half a megabyte.
absl::StatusOr<WireRequest> ParseRequest(const absl::Cord& wire);

// The model, version, id and parameters alone, at a small cost whatever the request's size. It
// leaves out what is long, malformed, or not among the first fields, where every protobuf library
// puts these.
wire::InferRequest PeekHead(const absl::Cord& wire);

}  // namespace laneway

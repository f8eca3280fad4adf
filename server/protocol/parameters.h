// What the parameters of a request and of its tensors mean, on either port. A parameter that would
// change Triton's own answer, and that Laneway lacks, is UNIMPLEMENTED.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "proto/inference.pb.h"
#include "server/service/request.h"

namespace laneway {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// A size or a count, which is 0 when it is absent.
absl::StatusOr<std::uint64_t> CountParameter(const Parameters& parameters, const std::string& key);

// Sets `priority` and `timeout`.
absl::Status DecodeScheduling(const Parameters& parameters, Request& request);
// Sets `shared` if these parameters put a tensor in shared memory, even if they are wrong.
absl::Status DecodeTensorParameters(const Parameters& parameters,
                                    std::optional<RegionReference>& shared);
// The same for an output, which may also ask for `classification`.
absl::Status DecodeOutputParameters(const Parameters& parameters, RequestedOutput& output);

// These two add to `request.parameters` those that Laneway does not act on. The first also sets
// `wants_end`.
void CollectRequestParameters(const Parameters& parameters, Request& request);
void CollectTensorParameters(const Parameters& parameters, Request& request);

}  // namespace laneway

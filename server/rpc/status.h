// Laneway's own Status call.
#pragma once

#include <absl/status/statusor.h>

#include "proto/control.pb.h"
#include "server/state.h"

namespace laneway {

absl::StatusOr<control::StatusResponse> Describe(const ServerState& state,
                                                 const control::StatusRequest& request);

}  // namespace laneway

// A TCP connection from this process to itself.
#pragma once

#include <absl/status/statusor.h>

#include <utility>

#include "core/base/process.h"

namespace laneway {

// Both ends are non-blocking, and send at once. No port stays open.
absl::StatusOr<std::pair<Fd, Fd>> LoopbackPair();

}  // namespace laneway

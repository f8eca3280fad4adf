// The HTTP port.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>

#include "server/protocol/front_end.h"

namespace laneway::http {

// The configuration must have `http`.
absl::StatusOr<std::unique_ptr<FrontEnd>> StartFrontEnd(const FrontEnd::Wiring& wiring);

// The memory that parsing takes at this moment, which is for at most one large body in each lane.
std::uint64_t ParserMemory();

}  // namespace laneway::http

// Turns the bytes of a ModelInferRequest into the service's request.
#pragma once

#include <absl/functional/function_ref.h>

#include "server/grpc/payload.h"
#include "server/service/request.h"

namespace laneway {

// Hears the request's id, if it has a valid one.
using IdListener = std::function<void(const std::string&)>;

// It is quick whatever the size: a large or much compressed request comes back with `decode` set,
// and may give its id twice. Typed contents are packed, and refused beyond `max_message`.
Request DecodeRequest(Payload payload, std::uint64_t max_message, const IdListener& on_id);

}  // namespace laneway

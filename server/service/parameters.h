// What becomes of the parameters of a request that Laneway does not act on.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "core/ipc/messages.h"
#include "server/service/request.h"

namespace laneway {

// Those that the model gets, as a JSON object. Empty if there are none.
absl::StatusOr<std::string> ParametersFor(const Request& request, const ModelReport& model);

// A request's id, as a JSON string.
std::string IdAsJson(std::string_view id);

// The names of the others, as a short list for people to read. Empty if there are none. It logs
// each of the first names that it meets, once, and takes no lock for a name that it has met.
std::string ReportIgnoredParameters(const Request& request, const ModelReport& model);

}  // namespace laneway

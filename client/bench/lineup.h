// Which models to measure when the user names none.
#pragma once

#include <absl/status/statusor.h>

#include "client/bench/options.h"

namespace laneway::bench {

// Fills in --cheap and --heavy, unless typed, from the configuration or the running server: `score`
// or else the first lane's first model, and the models of the later lanes.
absl::StatusOr<Options> WithOwnModels(Options options);

}  // namespace laneway::bench

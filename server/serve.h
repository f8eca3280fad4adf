// Runs a server until it is told to stop. Call one of these once, before any thread starts.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>

#include "server/config/config.h"

namespace laneway {

// Prints its addresses on standard output once it is ready. A first signal drains it, and a second
// ends it at once. SIGHUP reloads from `source`.
absl::Status Serve(const ConfigSource& source, bool exit_with_stdin);

// Serves the benchmark's floor for one of the configuration's models, or with none, a bare echo.
absl::Status ServeFloorOf(const std::optional<std::string>& model, Config config,
                          bool exit_with_stdin);

}  // namespace laneway

// What a subcommand of `laneway` leaves for main to run.
#pragma once

#include <absl/status/status.h>

#include <functional>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own namespace.
class App;
}

namespace laneway {

// main prints an error's text, and exits 1.
using Command = std::function<absl::Status()>;

}  // namespace laneway

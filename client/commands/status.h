// `laneway status`.
#pragma once

#include <absl/status/status.h>

#include <ostream>
#include <string>

#include "client/commands/remote.h"

namespace laneway::client {

struct StatusOptions {
  std::string target = kDefaultTarget;
  bool json = false;
  bool ready = false;  // Whether a server that is not ready is an error.
};

absl::Status RunStatus(const StatusOptions& options, std::ostream& out);

}  // namespace laneway::client

#pragma once

#include "core/command.h"

namespace laneway {

// Adds `send`, `status` and `bench`. Parsing sets `chosen` if one is named.
void AddClientCommands(CLI::App& app, Command& chosen);

}  // namespace laneway

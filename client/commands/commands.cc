#include "client/commands/commands.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "client/commands/status.h"

namespace laneway {

void AddClientCommands(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<client::StatusOptions>();
  CLI::App& status = *app.add_subcommand("status", "Show a server's lanes, models and workers");
  status.add_option("--target", options->target, "The server");
  status.add_flag("--json", options->json, "Print JSON");
  status.callback([options, &chosen] {
    chosen = [options] { return client::RunStatus(*options, std::cout); };
  });
}

}  // namespace laneway

#include "client/commands/commands.h"

#include <absl/strings/ascii.h>

#include <CLI/CLI.hpp>
#include <array>
#include <iostream>
#include <limits>
#include <memory>

#include "client/bench/bench.h"
#include "client/bench/heavy_loop.h"
#include "client/commands/send.h"
#include "client/commands/status.h"
#include "client/tune/tune.h"
#include "core/status.h"

namespace laneway {
namespace {

// Each use takes one value, so that the flag does not swallow the arguments after it.
CLI::Option* AddRepeatable(CLI::App& command, const std::string& name,
                           std::vector<std::string>& values, const std::string& form,
                           const std::string& help) {
  const auto add = [&values](const std::string& value) { values.push_back(value); };
  return command.add_option(name, CLI::callback_t(), help)->type_name(form)->take_all()->each(add);
}

// Values between commas, with or without spaces.
CLI::Option* AddList(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                     const std::string& form, const std::string& help) {
  const auto trim = [](std::string value) {
    absl::StripAsciiWhitespace(&value);
    return value;
  };
  return command.add_option(name, values, help)->type_name(form)->delimiter(',')->transform(trim);
}

void AddTargetFlag(CLI::App& command, std::string& target) {
  command.add_option("--target", target, "The server")->type_name("H:P")->capture_default_str();
}

// Adds the TLS flags, and has the command run `run` with them in force. They need the flag
// `target`, if one is named.
void RunWithTls(CLI::App& command, const char* target, Command& chosen, Command run) {
  const auto flags = std::make_shared<client::TlsFlags>();
  const std::array options = {
      command.add_flag("--tls", flags->on, "Use TLS, and trust the system's authorities"),
      command.add_option("--tls-ca", flags->ca, "Use TLS, and trust this one")->type_name("PEM"),
      command.add_option("--tls-cert", flags->cert, "For mutual TLS")->type_name("PEM"),
      command.add_option("--tls-key", flags->key, "The key of --tls-cert")->type_name("PEM"),
      command.add_option("--tls-name", flags->name, "The name that the server must prove")
          ->type_name("HOST")};
  options[2]->needs(options[3]);
  options[3]->needs(options[2]);
  for (CLI::Option* option : options) {
    if (target != nullptr) option->needs(target);
  }
  command.callback([&chosen, flags, run = std::move(run)] {
    chosen = [flags, run] {
      LANEWAY_RETURN_IF_ERROR(client::UseTls(*flags));
      return run();
    };
  });
}

void AddSendCommand(CLI::App& app, Command& chosen) {
  const CLI::Range positive(1, std::numeric_limits<int>::max(), "POSITIVE");
  const auto options = std::make_shared<client::SendOptions>();
  CLI::App& send = *app.add_subcommand("send", "Send one message to a model");
  send.add_option("model", options->model, "The model's name")->required();
  send.add_option("inputs", options->inputs.values,
                  "An .npy file, any other file as opaque bytes, or numbers such as 1,2,3")
      ->type_name("[NAME=]VALUE");
  AddRepeatable(send, "--text", options->inputs.texts, "[NAME=]TEXT",
                "Text for a UINT8 or BYTES input");
  send.add_flag("--random", options->inputs.random, "Make up the inputs that are not given");
  send.add_option("--rows", options->inputs.rows, "The inputs' first dimension")->check(positive);
  AddRepeatable(send, "--shape", options->inputs.shapes, "[NAME=]16x512", "An input's shape");
  AddTargetFlag(send, options->target);
  send.add_option("--priority", options->priority, "The lane to ask for; 1 is the first")
      ->check(positive);
  send.add_option("--timeout", options->timeout, "The longest wait in the queue, such as 50ms")
      ->type_name("TIME");
  send.add_option("--deadline", options->deadline, "The longest time for the whole call")
      ->type_name("TIME");
  AddRepeatable(send, "--header", options->headers, "NAME=VALUE", "A header, for rules to match");
  AddRepeatable(send, "--output", options->outputs, "[NAME=]FILE",
                "Save an output: as an array if FILE ends in .npy, else as raw bytes");
  send.add_flag("--json", options->json, "Print the whole reply as JSON");
  RunWithTls(send, nullptr, chosen, [options] { return client::RunSend(*options, std::cout); });
}

void AddStatusCommand(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<client::StatusOptions>();
  CLI::App& status = *app.add_subcommand("status", "Show a server's lanes, models and workers");
  AddTargetFlag(status, options->target);
  status.add_flag("--json", options->json, "Print JSON");
  status.add_flag("--ready", options->ready, "Fail unless the server takes messages");
  RunWithTls(status, nullptr, chosen, [options] { return client::RunStatus(*options, std::cout); });
}

// What `bench` and `tune` share.
void AddMeasuringFlags(CLI::App& command, bench::Options& options) {
  command.add_option("--config", options.config, "The servers' configuration")
      ->check(CLI::ExistingFile);
  command
      .add_option("--cheap", options.cheap,
                  "The model to time; by default score, or else the first lane's first")
      ->type_name("MODEL")
      ->each([&options](const std::string&) { options.cheap_typed = true; });
  AddList(command, "--heavy", options.heavy, "MODEL",
          "The loads; by default the later lanes' models")
      ->each([&options](const std::string&) { options.heavy_typed = true; });
  command.add_option("--device", options.device, "auto, cpu or cuda[:N]");
  command
      .add_option("--p99-target", options.p99_target,
                  "The cheap lane's target, from receipt to reply: 1ms, or 1.5x of idle")
      ->type_name("TARGET");
  command.add_option("--json", options.json, "Also write the results here")->type_name("FILE");
  command.add_option("--html", options.html, "Also write a page with charts here")
      ->type_name("FILE")
      ->default_str(options.html.value_or(""));
  command.add_option("--svg", options.svg, "Also write the chart of p99 against throughput here")
      ->type_name("FILE");
  command.add_flag("--quick", options.quick, "Measure briefly, for a rough result");
  command.add_option("--rate", options.rate, "Cheap messages a second");
  command.add_option("--count", options.count, "Cheap messages beside each load");
  command.add_option("--warm-up", options.warm_up, "How long a load flows before it is measured")
      ->type_name("TIME");
  AddRepeatable(command, "--shape", options.shapes, "MODEL[.INPUT]=4096x512",
                "The shape of a random input; 1x8..128 draws a size for each message");
  AddRepeatable(command, "--input", options.inputs, "MODEL[.INPUT]=FILE.npy",
                "An input to send in place of a random one");
  AddRepeatable(command, "--tolerance", options.tolerances, "MODEL=0.01",
                "The relative error beyond which a reply is wrong");
}

void AddBenchCommand(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<bench::Options>();
  CLI::App& bench = *app.add_subcommand(
      "bench", "Measure a cheap model's latency beside heavy ones, in each isolation mode");
  AddMeasuringFlags(bench, *options);
  AddList(bench, "--isolation", options->modes, "MODE[@SHARE][/PARTS]",
          "The settings to compare, such as fence+gate@88%/2")
      ->capture_default_str();
  AddList(bench, "--scenario", options->scenarios, "NAME",
          "Any of steady, idle, saturated, sparse, rare, changing and quiet")
      ->capture_default_str();
  bench.add_option("--sparse-count", options->sparse_count,
                   "Cheap messages in the sparse scenario");
  bench.add_option("--rare-count", options->rare_count, "Heavy messages in the rare scenario");
  bench.add_option("--target", options->target, "Drive this running server, in its own mode")
      ->type_name("H:P")
      ->excludes("--config", "--isolation", "--device", "--p99-target");
  RunWithTls(bench, "--target", chosen,
             [options] { return bench::RunBench(*options, std::cout, std::cerr); });
}

void AddTuneCommand(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<bench::Options>();
  options->html = "laneway-tune.html";
  CLI::App& tune =
      *app.add_subcommand("tune", "Find the setting that meets a latency target at the least cost");
  AddMeasuringFlags(tune, *options);
  tune.callback([options, &chosen] {
    chosen = [options] { return tune::RunTune(*options, std::cout, std::cerr); };
  });
}

void AddHeavyLoopCommand(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<bench::HeavyLoopOptions>();
  CLI::App& loop = *app.add_subcommand(bench::kHeavyLoopCommand, "The benchmark's heavy client");
  loop.group("");
  loop.add_option("target", options->target)->required();
  loop.add_option("plan", options->plan)->required();
  RunWithTls(loop, nullptr, chosen, [options] { return bench::RunHeavyLoop(*options); });
}

}  // namespace

void AddClientCommands(CLI::App& app, Command& chosen) {
  AddSendCommand(app, chosen);
  AddStatusCommand(app, chosen);
  AddBenchCommand(app, chosen);
  AddTuneCommand(app, chosen);
  AddHeavyLoopCommand(app, chosen);
}

}  // namespace laneway

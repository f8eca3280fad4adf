#include "tools/bench/commands.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "client/commands/flags.h"
#include "tools/bench/bench.h"
#include "tools/bench/floor.h"
#include "tools/bench/heavy_loop.h"
#include "tools/tune/tune.h"

namespace laneway {
namespace {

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
  AddRepeatable(bench, "--program", options->programs, "NAME=COMMAND",
                "A load in a process of its own, which prints a line for each step");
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

void AddFloorCommand(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<FloorOptions>();
  CLI::App& floor = *app.add_subcommand("floor", "Serve the benchmark's floor")->group("");
  floor.add_option("--config", options->config);
  floor.add_option("--listen", options->listen);
  floor.add_option("--device", options->device);
  floor.add_option("--model", options->model)->required();
  floor.add_flag("--bare", options->bare);
  floor.add_flag("--exit-with-stdin", options->exit_with_stdin);
  floor.callback([options, &chosen] { chosen = [options] { return ServeFloor(*options); }; });
}

}  // namespace

void AddBenchCommands(CLI::App& app, Command& chosen) {
  AddBenchCommand(app, chosen);
  AddTuneCommand(app, chosen);
  AddHeavyLoopCommand(app, chosen);
  AddFloorCommand(app, chosen);
}

}  // namespace laneway

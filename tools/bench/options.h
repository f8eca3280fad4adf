// The benchmark's flags.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace laneway::bench {

// As typed.
struct Options {
  std::optional<std::string> config;
  std::optional<std::string> device;
  std::optional<std::string> target;
  std::optional<std::string> json;
  std::optional<std::string> html;
  std::optional<std::string> svg;
  std::string cheap = "score";
  std::vector<std::string> heavy = {"dense", "nbody", "search", "echo"};
  // Unless the user typed them, `cheap` and `heavy` name built-in models.
  bool cheap_typed = false;
  bool heavy_typed = false;
  std::vector<std::string> modes = {"none",  "streams", "priority",   "clamp",
                                    "fence", "gate",    "fence+gate", "auto"};
  std::vector<std::string> scenarios = {"steady"};
  std::optional<std::string> p99_target;
  bool quick = false;
  std::optional<double> rate;
  std::optional<std::int64_t> count;
  std::optional<std::int64_t> sparse_count;
  std::optional<std::int64_t> rare_count;
  std::optional<std::string> warm_up;
  std::vector<std::string> shapes;      // MODEL[.INPUT]=4096x512
  std::vector<std::string> inputs;      // MODEL[.INPUT]=FILE
  std::vector<std::string> tolerances;  // MODEL=0.01
  std::vector<std::string> programs;    // NAME=COMMAND
};

struct Program {
  std::string name;
  std::string command;  // For the shell.
};

std::vector<Program> ProgramsOf(const Options& options);

enum class Scenario : std::uint8_t {
  kSteady,
  kSaturated,
  kSparse,
  kRare,
  kChanging,
  kQuiet,
  kIdle
};

bool Wants(const Options& options, Scenario scenario);
bool WantsHeavyLoads(const Options& options);

// Finds every mistake that can be found without a server.
absl::Status CheckOptions(const Options& options);

// One of the MODEL[.INPUT]=VALUE flags.
struct Setting {
  std::string input;  // Empty if none is named.
  std::string value;
};

// Those of `flags` that are about `model`, which is one of the run's.
std::vector<Setting> SettingsOf(const std::string& model, const std::vector<std::string>& flags,
                                const Options& options);

}  // namespace laneway::bench

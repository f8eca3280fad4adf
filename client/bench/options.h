// The benchmark's flags, and the sizes that follow from them.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.h"

namespace laneway::bench {

// As typed.
struct Options {
  std::optional<std::string> config;
  std::optional<std::string> device;
  std::optional<std::string> target;
  std::optional<std::string> json;
  std::string cheap = "score";
  std::vector<std::string> heavy = {"dense", "nbody", "search"};
  std::vector<std::string> modes = {"none", "streams", "priority", "clamp", "fence"};
  bool quick = false;
  std::optional<double> rate;
  std::optional<std::int64_t> count;
  std::vector<std::string> shapes;      // MODEL[.INPUT]=4096x512
  std::vector<std::string> inputs;      // MODEL[.INPUT]=FILE
  std::vector<std::string> tolerances;  // MODEL=0.01
};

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

struct Pace {
  double rate = 0;        // Cheap messages a second.
  std::size_t count = 0;  // Cheap messages in a loaded period.
  Duration cheap_warm_up{};
  Duration heavy_warm_up{};  // After the load's first replies.
  Duration heavy_alone{};    // One segment of a heavy load alone.
};

Pace ChoosePace(const Options& options, bool on_gpu, const std::string& cheap_handler);

}  // namespace laneway::bench

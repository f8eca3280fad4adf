#include "tools/bench/options.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "client/commands/remote.h"
#include "core/base/latency_target.h"
#include "core/base/mapped_file.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "tools/bench/mode.h"
#include "tools/bench/shapes.h"

namespace laneway::bench {
namespace {

constexpr auto kScenarioNames = std::to_array<std::string_view>(
    {"steady", "saturated", "sparse", "rare", "changing", "quiet", "idle"});

constexpr double kSlowestRate = 0.01;
constexpr double kFastestRate = 1e6;
constexpr std::int64_t kMaxCount = 10'000'000;

struct ModelSetting {
  std::string model;
  Setting setting;
};

// A model's name may have a dot in it too, so the longest name that fits wins.
std::optional<ModelSetting> SplitSetting(const std::string& flag, const Options& options) {
  const std::size_t equals = flag.find('=');
  if (equals == std::string::npos) return std::nullopt;
  const std::string key = flag.substr(0, equals);
  for (std::size_t end = key.size(); end != std::string::npos && end > 0;
       end = key.rfind('.', end - 1)) {
    const std::string model = key.substr(0, end);
    if (model == options.cheap || std::ranges::count(options.heavy, model) > 0) {
      return ModelSetting{model,
                          {key.substr(std::min(end + 1, key.size())), flag.substr(equals + 1)}};
    }
  }
  return std::nullopt;
}

absl::Status CheckSettings(std::string_view name, const std::vector<std::string>& flags,
                           const Options& options, absl::Status (*check)(const Setting&)) {
  for (const std::string& flag : flags) {
    const std::optional<ModelSetting> split = SplitSetting(flag, options);
    if (!split) {
      return absl::InvalidArgumentError(Cat(name, ": ", Quote(flag),
                                            " must begin with MODEL=, for one of ", options.cheap,
                                            ", ", absl::StrJoin(options.heavy, ", ")));
    }
    LANEWAY_RETURN_IF_ERROR(WithContext(check(split->setting), name));
  }
  return absl::OkStatus();
}

absl::Status CheckShapeSetting(const Setting& setting) {
  return ParseShapeRanges(setting.value).status();
}

absl::Status CheckInputSetting(const Setting& setting) {
  return MappedFile::Open(setting.value).status();
}

absl::Status CheckToleranceSetting(const Setting& setting) {
  double tolerance = 0;
  if (setting.input.empty() && absl::SimpleAtod(setting.value, &tolerance) && tolerance >= 0 &&
      tolerance < 1) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("takes MODEL=FRACTION, at least 0 and under 1");
}

absl::Status CheckDistinct(std::string_view name, const std::vector<std::string>& values) {
  if (values.empty()) return absl::InvalidArgumentError(Cat(name, ": names nothing"));
  for (const std::string& value : values) {
    if (std::ranges::count(values, value) > 1) {
      return absl::InvalidArgumentError(Cat(name, ": names ", Quote(value), " twice"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckScenarios(const std::vector<std::string>& scenarios) {
  for (const std::string& scenario : scenarios) {
    if (std::ranges::count(kScenarioNames, scenario) > 0) continue;
    return absl::InvalidArgumentError(
        Cat("--scenario: ", Quote(scenario), " is not one of ",
            absl::StrJoin(kScenarioNames, ", ", absl::StreamFormatter())));
  }
  return CheckDistinct("--scenario", scenarios);
}

absl::Status CheckLoads(const Options& options) {
  std::vector<std::string> names = options.heavy;
  for (const Program& program : ProgramsOf(options)) {
    if (program.name.empty() || program.command.empty() ||
        program.name.find(' ') != std::string::npos) {
      return absl::InvalidArgumentError(
          "--program: takes NAME=COMMAND, as in --program train='python train.py'");
    }
    if (options.scenarios != std::vector<std::string>{"steady"}) {
      return absl::InvalidArgumentError("--program: runs in the steady scenario alone");
    }
    names.push_back(program.name);
  }
  if (!WantsHeavyLoads(options)) return absl::OkStatus();
  return CheckDistinct(options.programs.empty() ? "--heavy" : "--heavy and --program", names);
}

absl::Status CheckCount(std::string_view name, std::optional<std::int64_t> count) {
  if (!count || (*count >= 1 && *count <= kMaxCount)) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat(name, ": must be from 1 to ", kMaxCount));
}

// Leaves an earlier run's results as they are, in case this one fails.
absl::Status CheckWritable(std::string_view name, const std::optional<std::string>& typed) {
  if (!typed) return absl::OkStatus();
  const std::filesystem::path file = *typed;
  std::error_code ignored;
  const bool existed = std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
  if (!std::ofstream(file, std::ios::app)) {
    return SystemError(Cat(name, ": cannot write ", Quote(file.string())));
  }
  if (!existed) std::filesystem::remove(file, ignored);
  return absl::OkStatus();
}

}  // namespace

std::vector<Program> ProgramsOf(const Options& options) {
  std::vector<Program> programs;
  for (const std::string& flag : options.programs) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(flag, absl::MaxSplits('=', 1));
    programs.push_back({parts.first, parts.second});
  }
  return programs;
}

bool Wants(const Options& options, Scenario scenario) {
  const std::string_view name = kScenarioNames.at(static_cast<std::size_t>(scenario));
  return std::ranges::count(options.scenarios, name) > 0;
}

bool WantsHeavyLoads(const Options& options) {
  return Wants(options, Scenario::kSteady) || Wants(options, Scenario::kRare) ||
         Wants(options, Scenario::kChanging) || Wants(options, Scenario::kQuiet);
}

absl::Status CheckOptions(const Options& options) {
  if (options.target) LANEWAY_RETURN_IF_ERROR(client::CheckTarget(*options.target));
  LANEWAY_RETURN_IF_ERROR(ParseModes(options.modes).status());
  LANEWAY_RETURN_IF_ERROR(CheckScenarios(options.scenarios));
  LANEWAY_RETURN_IF_ERROR(CheckLoads(options));
  if (options.p99_target) {
    LANEWAY_RETURN_IF_ERROR(
        WithContext(ParseLatencyTarget(*options.p99_target).status(), "--p99-target"));
  }
  if (options.warm_up) {
    LANEWAY_RETURN_IF_ERROR(WithContext(ParseDuration(*options.warm_up).status(), "--warm-up"));
  }
  if (const double rate = options.rate.value_or(1);
      std::isnan(rate) || rate < kSlowestRate || rate > kFastestRate) {
    return absl::InvalidArgumentError("--rate: must be from 0.01 to 1000000 messages a second");
  }
  LANEWAY_RETURN_IF_ERROR(CheckCount("--count", options.count));
  LANEWAY_RETURN_IF_ERROR(CheckCount("--sparse-count", options.sparse_count));
  LANEWAY_RETURN_IF_ERROR(CheckCount("--rare-count", options.rare_count));
  LANEWAY_RETURN_IF_ERROR(CheckSettings("--shape", options.shapes, options, CheckShapeSetting));
  LANEWAY_RETURN_IF_ERROR(CheckSettings("--input", options.inputs, options, CheckInputSetting));
  LANEWAY_RETURN_IF_ERROR(
      CheckSettings("--tolerance", options.tolerances, options, CheckToleranceSetting));
  if (options.svg && !Wants(options, Scenario::kSteady)) {
    return absl::InvalidArgumentError(
        "--svg: the chart is of the steady scenario; add it to --scenario");
  }
  LANEWAY_RETURN_IF_ERROR(CheckWritable("--json", options.json));
  LANEWAY_RETURN_IF_ERROR(CheckWritable("--html", options.html));
  return CheckWritable("--svg", options.svg);
}

std::vector<Setting> SettingsOf(const std::string& model, const std::vector<std::string>& flags,
                                const Options& options) {
  std::vector<Setting> settings;
  for (const std::string& flag : flags) {
    const std::optional<ModelSetting> split = SplitSetting(flag, options);
    if (split && split->model == model) settings.push_back(split->setting);
  }
  return settings;
}

}  // namespace laneway::bench

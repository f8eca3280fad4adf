#include "client/bench/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "client/commands/remote.h"
#include "client/commands/tensors.h"
#include "core/mapped_file.h"
#include "core/status.h"
#include "core/text.h"
#include "laneway/isolation.h"

namespace laneway::bench {
namespace {

using std::chrono::milliseconds;

constexpr double kSlowestRate = 0.01;
constexpr double kFastestRate = 1e6;
constexpr std::int64_t kLargestCount = 10'000'000;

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
  return client::ParseDimensions(setting.value).status();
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

absl::Status CheckModes(const std::vector<std::string>& modes) {
  for (const std::string& mode : modes) {
    if (ParseIsolation(absl::AsciiStrToLower(mode))) continue;
    return absl::InvalidArgumentError(
        Cat("--isolation: ", Quote(mode), " is not one of ",
            absl::StrJoin(kIsolationNames, ", ", absl::StreamFormatter())));
  }
  return CheckDistinct("--isolation", modes);
}

// Leaves an earlier run's results as they are, in case this one fails.
absl::Status CheckWritable(const std::filesystem::path& file) {
  std::error_code ignored;
  const bool existed = std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
  if (!std::ofstream(file, std::ios::app)) {
    return SystemError(Cat("--json: cannot write ", Quote(file.string())));
  }
  if (!existed) std::filesystem::remove(file, ignored);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOptions(const Options& options) {
  if (options.target) LANEWAY_RETURN_IF_ERROR(client::CheckTarget(*options.target));
  LANEWAY_RETURN_IF_ERROR(CheckModes(options.modes));
  LANEWAY_RETURN_IF_ERROR(CheckDistinct("--heavy", options.heavy));
  if (const double rate = options.rate.value_or(1);
      std::isnan(rate) || rate < kSlowestRate || rate > kFastestRate) {
    return absl::InvalidArgumentError("--rate: must be from 0.01 to 1000000 messages a second");
  }
  if (const std::int64_t count = options.count.value_or(1); count < 1 || count > kLargestCount) {
    return absl::InvalidArgumentError(Cat("--count: must be from 1 to ", kLargestCount));
  }
  LANEWAY_RETURN_IF_ERROR(CheckSettings("--shape", options.shapes, options, CheckShapeSetting));
  LANEWAY_RETURN_IF_ERROR(CheckSettings("--input", options.inputs, options, CheckInputSetting));
  LANEWAY_RETURN_IF_ERROR(
      CheckSettings("--tolerance", options.tolerances, options, CheckToleranceSetting));
  return options.json ? CheckWritable(*options.json) : absl::OkStatus();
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

Pace ChoosePace(const Options& options, bool on_gpu, const std::string& cheap_handler) {
  constexpr std::size_t kQuickDivisor = 8;
  const bool torch = cheap_handler == "torch";
  Pace pace = torch ? Pace{.rate = 190, .count = 3'000} : Pace{.rate = 2'000, .count = 10'000};
  if (!on_gpu) pace = torch ? Pace{.rate = 10, .count = 200} : Pace{.rate = 200, .count = 1'000};
  if (options.quick) pace.count /= kQuickDivisor;
  if (options.count) pace.count = static_cast<std::size_t>(*options.count);
  pace.rate = options.rate.value_or(pace.rate);
  pace.cheap_warm_up = milliseconds(options.quick ? 100 : 200);
  // A GPU runs above its sustained clock for the first moments of a load.
  pace.heavy_warm_up = milliseconds(options.quick ? 0 : 300);
  pace.heavy_alone = milliseconds(options.quick ? 400 : 1000);
  return pace;
}

}  // namespace laneway::bench

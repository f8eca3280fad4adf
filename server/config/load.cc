#include "core/text.h"
#include "server/config/choices.h"
#include "server/config/config.h"
#include "server/config/defaults.h"
#include "server/config/sections.h"

namespace laneway {
namespace config {
namespace {

constexpr std::uint64_t kLargestMaxMessage = 1 << 30;
constexpr std::uint64_t kMostWarmMemory = 512 << 20;

void ReadAddresses(const Field& root, Config& config) {
  const auto listen = root.Find("listen");
  const auto metrics = root.Find("metrics");
  if (listen) config.listen = listen->Parse(ParseAddress);
  if (metrics) config.metrics = metrics->Parse(ParseAddress);
  if (config.listen.port != 0 && config.listen.ToString() == config.metrics.ToString()) {
    (metrics ? metrics : listen)
        ->Fail(Cat("listen and metrics are both ", config.listen.ToString(),
                   "; each needs a port of its own"));
  }
}

Config ReadRoot(const Field& root) {
  root.AllowKeys({"listen", "metrics", "device", "isolation", "polling", "max_message",
                  "warm_memory", "drain", "load_limit", "mps", "log", "model_control",
                  "shared_memory", "max_regions", "tls", "connections", "lanes", "models",
                  "rules"});
  Config config = DefaultConfig();
  ReadAddresses(root, config);
  if (const auto device = root.Find("device")) config.device = device->Parse(ParseDeviceChoice);
  if (const auto mode = root.Find("isolation")) config.isolation = mode->Parse(ParseIsolationMode);
  if (const auto polling = root.Find("polling")) config.polling = ReadPolling(*polling);
  if (const auto size = root.Find("max_message")) {
    config.max_message = size->PositiveBytes(kLargestMaxMessage);
  }
  if (const auto size = root.Find("warm_memory")) config.warm_memory = size->Bytes(kMostWarmMemory);
  if (const auto drain = root.Find("drain")) config.drain = drain->PositiveDuration();
  if (const auto limit = root.Find("load_limit")) config.load_limit = limit->PositiveDuration();
  if (const auto mps = root.Find("mps")) {
    mps->AllowKeys({"pipe_directory"});
    if (const auto pipes = mps->Find("pipe_directory")) config.mps_pipe_directory = pipes->Path();
  }
  config.service = ReadService(root, config.max_message);
  if (const auto lanes = root.Find("lanes")) config.lanes = ReadLanes(*lanes, config.warnings);
  const auto models = root.Find("models");
  config.lists_models = models.has_value();
  config.models = models ? ReadModels(*models, config.lanes) : BuiltInModels(config.lanes.size());
  if (const auto rules = root.Find("rules")) {
    config.rules = ReadRules(*rules, config.lanes, config.models);
  }
  return config;
}

}  // namespace

std::optional<bool> ReadPolling(const Field& field) {
  const std::string word = Keyword(field.Text());
  if (word == "auto") return std::nullopt;
  // Tools that rewrite YAML take `on` and `off` for booleans, and write them back as such.
  if (word == "on" || word == "true") return true;
  if (word == "off" || word == "false") return false;
  field.Fail(Cat("unknown setting ", Quote(field.Text()), "; the choices are auto, on, off"));
}

bool ReadSwitch(const Field& field) {
  const std::string word = Keyword(field.Text());
  if (word == "true" || word == "on" || word == "yes") return true;
  if (word == "false" || word == "off" || word == "no") return false;
  field.Fail(Cat(Quote(field.Text()), " is neither true nor false"));
}

}  // namespace config

std::vector<std::string> IgnoredByMode(const Config& config) {
  std::vector<std::string> warnings;
  const bool mps = config.isolation == Isolation::kMps;
  const auto ignored = [&](const std::string& key) {
    warnings.push_back(
        Cat(key, ": has no effect under isolation ", IsolationName(config.isolation)));
  };
  for (const LaneConfig& lane : config.lanes) {
    if (lane.workers > 1 && !IsPooled(config.isolation)) ignored(lane.origin + ".workers");
    if (lane.memory && !mps) ignored(lane.origin + ".memory");
    if (lane.gpu_share && config.isolation == Isolation::kTimeslice) {
      ignored(lane.origin + ".gpu_share");
    }
  }
  if (config.mps_pipe_directory && !mps) ignored("mps.pipe_directory");
  return warnings;
}

absl::StatusOr<Config> LoadConfig(const std::filesystem::path& file) {
  try {
    const config::Node::Child document = config::ReadDocument(file);
    return config::ReadRoot(config::Field(file, document));
  } catch (const config::Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace laneway

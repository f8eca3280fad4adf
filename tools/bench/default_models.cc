#include "tools/bench/default_models.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "client/commands/remote.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "tools/bench/servers.h"
#include "tools/bench/subcommand.h"

namespace laneway::bench {
namespace {

struct ModelsByLane {
  std::vector<std::string> first_lane;
  std::vector<std::string> later_lanes;

  void Add(const std::string& model, bool first) {
    (first ? first_lane : later_lanes).push_back(model);
  }
};

// `laneway check` prints a configuration with its defaults filled in.
absl::StatusOr<ModelsByLane> ModelsOfConfig(const std::string& file) {
  LANEWAY_ASSIGN_OR_RETURN(const auto check,
                           Subcommand::Start("checking --config", {"check", "--", file}));
  LANEWAY_ASSIGN_OR_RETURN(const std::string text, check->AwaitOutput());
  const YAML::Node config = YAML::Load(text);
  const std::string first = config["lanes"][0]["name"].Scalar();
  ModelsByLane models;
  for (const YAML::Node& model : config["models"]) {
    models.Add(model["name"].Scalar(), model["lane"] && model["lane"].Scalar() == first);
  }
  return models;
}

absl::StatusOr<ModelsByLane> ModelsOfServer(const std::string& target) {
  LANEWAY_RETURN_IF_ERROR(client::CheckTarget(target));
  LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(target));
  ModelsByLane models;
  for (const client::ModelStatus& model : server.models) {
    models.Add(model.name, !server.lanes.empty() && model.lane == server.lanes.front().name);
  }
  if (std::ranges::count(models.first_lane, "echo") > 0) models.later_lanes.emplace_back("echo");
  return models;
}

}  // namespace

absl::StatusOr<Options> WithDefaultModels(Options options) {
  if (!options.programs.empty() && !std::exchange(options.heavy_typed, true)) options.heavy.clear();
  if (options.cheap_typed && options.heavy_typed) return options;
  if (options.config || options.target) {
    LANEWAY_ASSIGN_OR_RETURN(const ModelsByLane models, options.config
                                                            ? ModelsOfConfig(*options.config)
                                                            : ModelsOfServer(*options.target));
    const bool has_default = std::ranges::count(models.first_lane, options.cheap) > 0 ||
                             std::ranges::count(models.later_lanes, options.cheap) > 0;
    if (!options.cheap_typed && !has_default) {
      if (models.first_lane.empty()) {
        return absl::InvalidArgumentError(
            "no model is in the first lane: name the one to time with --cheap");
      }
      options.cheap = models.first_lane.front();
    }
    if (!options.heavy_typed) options.heavy = models.later_lanes;
  }
  if (options.heavy_typed) return options;
  std::erase(options.heavy, options.cheap);
  if (options.heavy.empty() && WantsHeavyLoads(options)) {
    return absl::InvalidArgumentError(Cat("no later lane has a model to run beside ",
                                          Quote(options.cheap), ": name one with --heavy"));
  }
  return options;
}

}  // namespace laneway::bench

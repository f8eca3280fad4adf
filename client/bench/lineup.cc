#include "client/bench/lineup.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "client/bench/servers.h"
#include "client/bench/subcommand.h"
#include "client/commands/remote.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

struct Lineup {
  std::vector<std::string> first_lane;
  std::vector<std::string> later_lanes;

  void Add(const std::string& model, bool first) {
    (first ? first_lane : later_lanes).push_back(model);
  }
};

// `laneway check` prints a configuration with its defaults filled in.
absl::StatusOr<Lineup> LineupOfFile(const std::string& file) {
  LANEWAY_ASSIGN_OR_RETURN(const auto check,
                           Subcommand::Start("checking --config", {"check", "--", file}));
  LANEWAY_ASSIGN_OR_RETURN(const std::string text, check->AwaitOutput());
  const YAML::Node config = YAML::Load(text);
  const std::string first = config["lanes"][0]["name"].Scalar();
  Lineup lineup;
  for (const YAML::Node& model : config["models"]) {
    lineup.Add(model["name"].Scalar(), model["lane"] && model["lane"].Scalar() == first);
  }
  return lineup;
}

absl::StatusOr<Lineup> LineupOfServer(const std::string& target) {
  LANEWAY_RETURN_IF_ERROR(client::CheckTarget(target));
  LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(target));
  Lineup lineup;
  for (const client::ModelStatus& model : server.models) {
    lineup.Add(model.name, !server.lanes.empty() && model.lane == server.lanes.front().name);
  }
  if (std::ranges::count(lineup.first_lane, "echo") > 0) lineup.later_lanes.emplace_back("echo");
  return lineup;
}

}  // namespace

absl::StatusOr<Options> WithOwnModels(Options options) {
  if (options.cheap_typed && options.heavy_typed) return options;
  if (options.config || options.target) {
    LANEWAY_ASSIGN_OR_RETURN(const Lineup lineup, options.config ? LineupOfFile(*options.config)
                                                                 : LineupOfServer(*options.target));
    const bool has_usual = std::ranges::count(lineup.first_lane, options.cheap) > 0 ||
                           std::ranges::count(lineup.later_lanes, options.cheap) > 0;
    if (!options.cheap_typed && !has_usual) {
      if (lineup.first_lane.empty()) {
        return absl::InvalidArgumentError(
            "no model is in the first lane: name the one to time with --cheap");
      }
      options.cheap = lineup.first_lane.front();
    }
    if (!options.heavy_typed) options.heavy = lineup.later_lanes;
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

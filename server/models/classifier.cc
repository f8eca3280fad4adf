#include "server/models/classifier.h"

#include <algorithm>

namespace laneway {
namespace {

bool Concerns(const Rule& rule, const std::string& model) {
  return !rule.model || *rule.model == model;
}

// Whether `lane`, or a rule, sends the messages of the model or of a pipeline that runs it there.
bool IsSentTo(const Config& config, const ModelConfig& model, std::size_t lane) {
  const auto sent = [&](const std::string& name, std::size_t own_lane) {
    return own_lane == lane || std::ranges::any_of(config.rules, [&](const Rule& rule) {
             return rule.lane == lane && Concerns(rule, name);
           });
  };
  return sent(model.spec.name, model.lane) ||
         std::ranges::any_of(model.pipelines, [&](const PipelineRoute& pipeline) {
           return sent(pipeline.name, pipeline.lane);
         });
}

}  // namespace

LaneChoice Classify(const Config& config, const MessageTraits& message, HeaderTest has_header) {
  const ModelConfig& model = config.models.at(message.model);
  for (const Rule& rule : config.rules) {
    if (Concerns(rule, model.spec.name) && message.bytes >= rule.min_bytes.value_or(0) &&
        message.bytes <= rule.max_bytes.value_or(UINT64_MAX) &&
        std::ranges::all_of(rule.headers, [&](const auto& header) {
          return has_header(header.first, header.second);
        })) {
      return {.lane = rule.lane};
    }
  }
  LaneChoice choice;
  if (!model.placed_by_cost) choice.lane = model.lane;
  if (message.priority >= 1 && message.priority <= config.lanes.size() &&
      config.lanes[message.priority - 1].allow_priority) {
    const std::size_t wanted = message.priority - 1;
    (wanted < model.lane ? choice.priority : choice.lane) = wanted;
  }
  return choice;
}

bool IsRoutedTo(const Config& config, std::size_t model, std::size_t lane) {
  const ModelConfig& own = config.models[model];
  return own.placed_by_cost || std::ranges::any_of(own.pipelines, &PipelineRoute::placed_by_cost) ||
         IsSentTo(config, own, lane) ||
         (lane > 0 && config.lanes[lane - 1].max_cost && IsRoutedTo(config, model, lane - 1));
}

bool IsSentToFirstLane(const Config& config, std::size_t model) {
  return IsSentTo(config, config.models[model], 0);
}

std::vector<Reach> ReachOf(const Config& config, std::size_t model) {
  std::vector<Reach> reach;
  bool asked = false;  // Whether a priority leads here, if only through a max_cost above.
  for (const LaneConfig& lane : config.lanes) {
    asked = asked || lane.allow_priority;
    const Reach unrouted = asked ? Reach::kSeldom : Reach::kNever;
    reach.push_back(IsRoutedTo(config, model, reach.size()) ? Reach::kRouted : unrouted);
    asked = asked && lane.max_cost;
  }
  return reach;
}

}  // namespace laneway

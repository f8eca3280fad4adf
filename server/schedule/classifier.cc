#include "server/schedule/classifier.h"

#include <algorithm>

namespace laneway {

std::optional<std::size_t> Classify(const Config& config, const MessageTraits& message,
                                    HeaderTest has_header) {
  for (const Rule& rule : config.rules) {
    if (rule.model.value_or(message.model) == message.model &&
        message.bytes >= rule.min_bytes.value_or(0) &&
        message.bytes <= rule.max_bytes.value_or(UINT64_MAX) &&
        std::ranges::all_of(rule.headers, [&](const auto& header) {
          return has_header(header.first, header.second);
        })) {
      return rule.lane;
    }
  }
  if (message.priority >= 1 && message.priority <= config.lanes.size()) return message.priority - 1;
  const ModelConfig& model = config.models.at(message.model);
  return model.placed_by_cost ? std::nullopt : std::optional(model.lane);
}

bool IsRoutedTo(const Config& config, std::size_t model, std::size_t lane) {
  const auto sends = [&](const Rule& rule) {
    return rule.lane == lane && rule.model.value_or(model) == model;
  };
  return config.models[model].placed_by_cost || config.models[model].lane == lane ||
         std::ranges::any_of(config.rules, sends) ||
         (lane > 0 && config.lanes[lane - 1].max_cost && IsRoutedTo(config, model, lane - 1));
}

}  // namespace laneway

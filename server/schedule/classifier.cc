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

}  // namespace laneway

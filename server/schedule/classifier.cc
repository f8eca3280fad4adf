#include "server/schedule/classifier.h"

#include <algorithm>

namespace laneway {

std::size_t Classify(const Config& config, const MessageTraits& message, HeaderTest has_header) {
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
  return config.models.at(message.model).lane;
}

}  // namespace laneway

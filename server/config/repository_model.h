// What a model's config.pbtxt says, beyond what a configuration's keys can.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/clock.h"

namespace laneway {

// Limits on one model's messages, within those of their lane.
struct ModelQueue {
  std::optional<Duration> timeout;
  std::uint64_t max_unanswered = 0;  // 0 for no limit.
  mutable std::atomic<std::uint64_t> unanswered = 0;
};

struct RepositoryModel {
  // The lane that a message's `priority` asks for, where 1 is the first and 0 is none. Levels
  // before the default ask for the first lane, and those after it for the last.
  [[nodiscard]] std::uint64_t LanePriority(std::uint64_t priority, std::size_t lanes) const {
    if (priority_levels == 0) return priority;
    const std::uint64_t level = LevelOf(priority);
    if (level == default_level) return 0;
    return level < default_level ? 1 : lanes;
  }

  // Null if the message's level has no limits.
  [[nodiscard]] const ModelQueue* QueueFor(std::uint64_t priority) const {
    auto found = queues.find(LevelOf(priority));
    if (found == queues.end()) found = queues.find(0);
    return found != queues.end() ? &found->second : nullptr;
  }

  [[nodiscard]] std::uint64_t LevelOf(std::uint64_t priority) const {
    return priority == 0 || priority > priority_levels ? default_level : priority;
  }

  std::string encoded;  // All of the file, as the protocol's ModelConfig.
  // Unset if the model's file is left to say whether it has a batch dimension.
  std::optional<std::int64_t> max_batch_size;
  std::map<std::string, std::vector<std::string>> labels;  // By output.
  std::uint64_t priority_levels = 0;
  std::uint64_t default_level = 0;
  std::map<std::uint64_t, ModelQueue> queues;  // By level. That of 0 is for all the others.
};

}  // namespace laneway

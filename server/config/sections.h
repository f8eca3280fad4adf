// The three lists of a configuration. Each reader throws Error.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/config/config.h"
#include "server/config/field.h"

namespace laneway::config {

// true or false; on and yes, off and no.
bool ReadSwitch(const Field& field);
// on, off, or nothing for auto.
std::optional<bool> ReadPolling(const Field& field);

// Adds to `warnings`.
std::vector<LaneConfig> ReadLanes(const Field& list, std::vector<std::string>& warnings);

std::vector<ModelConfig> ReadModels(const Field& list, const std::vector<LaneConfig>& lanes);

std::vector<Rule> ReadRules(const Field& list, const std::vector<LaneConfig>& lanes,
                            const std::vector<ModelConfig>& models);

// Views of the names of lanes, models or tensors.
template <typename T>
std::vector<std::string_view> NamesOf(const std::vector<T>& things) {
  std::vector<std::string_view> names;
  for (const T& thing : things) {
    if constexpr (requires { thing.spec; }) {
      names.emplace_back(thing.spec.name);
    } else {
      names.emplace_back(thing.name);
    }
  }
  return names;
}

}  // namespace laneway::config

// The options for sizes and graphs that the torch and onnx handlers share.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "laneway/handler_setup.hpp"

namespace laneway {

// The sizes in an option such as `batches`, in ascending order. Nothing if an item is not a size.
inline std::optional<std::vector<std::int64_t>> ParseSizes(const std::string& list) {
  std::vector<std::int64_t> sizes;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const char* end = item.data() + item.size();
    std::int32_t size = 0;
    if (std::from_chars(item.data(), end, size).ptr != end || size < 1) return std::nullopt;
    sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  return sizes;
}

inline std::int32_t ReadMaxGraphs(Options& options) {
  constexpr std::int64_t kDefault = 256;
  constexpr std::int64_t kMax = 4096;
  return static_cast<std::int32_t>(options.Int("max_graphs", kDefault, 1, kMax));
}

}  // namespace laneway

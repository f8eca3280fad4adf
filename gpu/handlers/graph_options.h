// The options for sizes and graphs that the torch and onnx handlers share.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "gpu/handlers/refuse.h"

namespace laneway {

// The sizes in an option such as `batches`, in ascending order.
inline std::vector<std::int64_t> SizesIn(const std::string& key, const std::string& list) {
  std::vector<std::int64_t> sizes;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const char* end = item.data() + item.size();
    std::int32_t size = 0;
    if (std::from_chars(item.data(), end, size).ptr != end || size < 1) {
      Refuse("options.", key, ": must be a list of sizes such as [8, 32], not '", list, "'");
    }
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

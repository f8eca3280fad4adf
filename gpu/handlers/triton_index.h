// Triton's way to name a tensor by its position.
#pragma once

#include <charconv>
#include <optional>
#include <string>

namespace laneway {

// The number in a name such as input__0.
inline std::optional<std::size_t> TritonIndex(const std::string& name) {
  const std::size_t mark = name.rfind("__");
  if (mark == std::string::npos) return std::nullopt;
  std::size_t index = 0;
  const char* end = name.data() + name.size();
  const auto [last, error] = std::from_chars(name.data() + mark + 2, end, index);
  return error == std::errc() && last == end ? std::optional(index) : std::nullopt;
}

}  // namespace laneway

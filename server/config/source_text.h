// A configuration file's text, before it is parsed.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace laneway::config {

// As UTF-8 with '\n' line ends, no byte-order mark, and no white space at the end. Throws Error.
std::string ReadSourceText(const std::filesystem::path& file);

// Lines count from 1. One beyond the end is empty.
std::string_view LineOf(std::string_view text, int line);

struct Slip {
  int line = 0;
  std::string_view cause;
};

// For text that a parser gave up on at `last_line`: the first mistake up to there of those that
// pasting and editors make. A parser notices them late, and names something else.
std::optional<Slip> FindSlip(std::string_view text, int last_line);

// For text that ends within quotes: the line that seems to open them.
std::optional<Slip> FindOpenQuote(std::string_view text);

}  // namespace laneway::config

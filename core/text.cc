#include "core/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

namespace laneway {

std::string Quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  const std::string shown(text.substr(0, kLongest));
  return Cat('\'', absl::Utf8SafeCHexEscape(shown), text.size() > kLongest ? "...'" : "'");
}

std::string OneLine(std::string_view text) {
  std::string line;
  for (const char c : text) {
    if (absl::ascii_iscntrl(static_cast<unsigned char>(c))) {
      line += absl::CHexEscape(std::string(1, c));
    } else {
      line += c;
    }
  }
  return line;
}

}  // namespace laneway

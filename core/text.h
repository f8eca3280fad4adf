// Building messages.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace laneway {

// Joins anything streamable. Debian's Abseil has a string_view of its own, so absl::StrCat takes
// neither std::string_view nor a path there. For messages, not for the fast path.
template <typename... Parts>
std::string Cat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

// Someone else's text, safe in a log line or an error: quoted, escaped and cut to a sane length.
std::string Quote(std::string_view text);

// Escapes control characters only, for text that is already a whole message.
std::string OneLine(std::string_view text);

}  // namespace laneway

#include "server/config/source_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"
#include "server/config/document.h"

namespace laneway::config {
namespace {

constexpr std::size_t kMaxFileBytes = 1 << 20;

// Reads rather than maps, so that a pipe will do.
std::string ReadBounded(const std::filesystem::path& file) {
  const std::string name = OneLine(file.native());
  std::ifstream in(file, std::ios::binary);
  std::string bytes;
  for (std::array<char, 4096> piece{}; in && bytes.size() <= kMaxFileBytes;) {
    in.read(piece.data(), piece.size());
    bytes.append(piece.data(), in.gcount());
  }
  if (!in.is_open() || in.bad()) {
    throw Error(name, std::string(SystemError("cannot read").message()));
  }
  if (bytes.size() > kMaxFileBytes) {
    throw Error(name, Cat("the file is over the limit of ", FormatBytes(kMaxFileBytes)));
  }
  return bytes;
}

// YAML's rule: the first character is a byte-order mark or ASCII. Null for UTF-8.
const char* WideEncodingOf(std::string_view bytes) {
  const auto zero = [&](std::size_t i) { return i < bytes.size() && bytes[i] == '\0'; };
  if (zero(0) && zero(1)) return "UTF-32BE";
  if (zero(0) || bytes.starts_with("\xfe\xff")) return "UTF-16BE";
  if (!zero(1) && !bytes.starts_with("\xff\xfe")) return nullptr;
  return zero(2) && zero(3) ? "UTF-32LE" : "UTF-16LE";
}

int LineAtEndOf(std::string_view text) {
  return static_cast<int>(std::ranges::count(text, '\n')) + 1;
}

std::string Decode(std::string bytes, const char* encoding, const std::filesystem::path& file) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw Error(Where(file, 1, ""), Cat("this system cannot read ", encoding, "; save as UTF-8"));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  text.resize(text.size() - room);
  if (unread == 0) return text;
  throw Error(Where(file, LineAtEndOf(text), ""),
              Cat("the file begins as ", encoding, ", but is not that here; save it as UTF-8"));
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string_view WithoutComment(std::string_view line) {
  return line.starts_with('#') ? "" : line.substr(0, line.find(" #"));
}

}  // namespace

std::string ReadSourceText(const std::filesystem::path& file) {
  std::string text = ReadBounded(file);
  if (const char* encoding = WideEncodingOf(text)) text = Decode(std::move(text), encoding, file);
  if (text.starts_with("\ufeff")) text.erase(0, 3);
  // To yaml-cpp a lone carriage return ends no line, so a comment would take the rest of the file.
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  // It also notices an unclosed quote only if no line end comes last.
  absl::StripTrailingAsciiWhitespace(&text);
  if (const std::size_t nul = text.find('\0'); nul != std::string::npos) {
    throw Error(Where(file, LineAtEndOf(std::string_view(text).substr(0, nul)), ""),
                "has a NUL byte: the file is damaged, mixes encodings, or is not text");
  }
  return text;
}

std::string_view LineOf(std::string_view text, int line) {
  while (--line > 0) TakeLine(text);
  return TakeLine(text);
}

std::optional<Slip> FindSlip(std::string_view text, int last_line) {
  for (int number = 1; number <= last_line; ++number) {
    const std::string_view line = WithoutComment(TakeLine(text));
    const std::size_t indent = line.find_first_not_of(" \t");
    if (indent == std::string_view::npos) continue;
    if (line.find('\t') < indent) return Slip{number, "indent with spaces, never tabs"};
    if (line.starts_with("```")) return Slip{number, "remove the Markdown fence"};
    if (line.starts_with("<<<<<<<")) return Slip{number, "resolve the merge conflict"};
    if (line.substr(indent).starts_with("\u00a0") || line.find(":\u00a0") != std::string::npos ||
        line.find("-\u00a0") != std::string::npos) {
      return Slip{number, "replace the no-break space with a plain one"};
    }
  }
  return std::nullopt;
}

std::optional<Slip> FindOpenQuote(std::string_view text) {
  std::optional<Slip> last;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = WithoutComment(TakeLine(text));
    if (std::ranges::count(line, '"') % 2 != 0 || std::ranges::count(line, '\'') % 2 != 0) {
      last = Slip{number, "a quote is never closed"};
    }
  }
  return last;
}

}  // namespace laneway::config

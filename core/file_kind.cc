#include "core/file_kind.h"

#include <array>
#include <utility>

namespace laneway {

std::optional<std::string_view> MistakenFile(std::string_view bytes) {
  constexpr std::string_view kWebPage = "a web page; download the file itself";
  constexpr std::string_view kCompressed = "compressed; unpack it first";
  constexpr auto kStarts = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"version https://git-lfs", "a Git LFS pointer; fetch the file with git lfs pull"},
      {"<!DOCTYPE", kWebPage},
      {"<!doctype", kWebPage},
      {"<html", kWebPage},
      {"\x1f\x8b\x08", kCompressed},
      {"\x28\xb5\x2f\xfd", kCompressed},
      {"\xfd\x37zXZ", kCompressed},
  });
  if (bytes.empty()) return "the file is empty";
  for (const auto& [start, kind] : kStarts) {
    if (bytes.starts_with(start)) return kind;
  }
  return std::nullopt;
}

}  // namespace laneway

// Reading typed values out of a document.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/clock.h"
#include "server/config/document.h"

namespace laneway::config {

// A value and its place in the file. Each reader throws an Error that names that place when the
// value is not what it wants. The path and the tree must outlive the field.
class Field {
 public:
  Field(const std::filesystem::path& file, const Node::Child& child, std::string path = "")
      : file_(&file), child_(&child), path_(std::move(path)) {}

  [[nodiscard]] const std::string& key() const { return child_->key; }
  [[nodiscard]] bool is_list() const { return node().kind == Node::Kind::kList; }
  [[nodiscard]] std::string Origin() const { return Where(*file_, child_->line, path_); }
  [[noreturn]] void Fail(std::string_view cause) const { throw Error(Origin(), cause); }

  // A key with no value reads as an empty list or map: its contents are often commented out.
  [[nodiscard]] std::vector<Field> Items(std::size_t most) const;
  [[nodiscard]] std::vector<Field> Entries() const;
  void AllowKeys(std::initializer_list<std::string_view> keys) const;
  [[nodiscard]] std::optional<Field> Find(std::string_view key) const;
  [[nodiscard]] Field Require(std::string_view key) const;

  [[nodiscard]] const std::string& Text() const;
  [[nodiscard]] const std::string& Name() const;
  [[nodiscard]] std::int64_t Integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] std::uint64_t Bytes(std::uint64_t most) const;
  [[nodiscard]] std::uint64_t PositiveBytes(std::uint64_t most) const;
  [[nodiscard]] Duration PositiveDuration() const;
  // Absolute; a relative path starts at the file's folder.
  [[nodiscard]] std::filesystem::path Path() const;
  // Which of `names` this is. `what` is "lane" or the like.
  [[nodiscard]] std::size_t IndexIn(const std::vector<std::string_view>& names,
                                    std::string_view what) const;
  // For a list item's name, given those of the items before it.
  void CheckUnused(const std::vector<std::string_view>& taken) const;

  template <typename T>
  [[nodiscard]] T Parse(absl::StatusOr<T> (*parser)(std::string_view)) const {
    absl::StatusOr<T> value = parser(Text());
    if (!value.ok()) Fail(std::string(value.status().message()));
    return *std::move(value);
  }

 private:
  [[nodiscard]] const Node& node() const { return *child_->node; }
  void Expect(Node::Kind kind) const;

  const std::filesystem::path* file_;
  const Node::Child* child_;
  std::string path_;
};

}  // namespace laneway::config

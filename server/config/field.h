// Reading typed values out of a document.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/config/document.h"

namespace laneway::config {

// A value and its place in the file. Each reader throws an Error that names that place when the
// value has the wrong form. The path and the tree must outlive the field.
class Field {
 public:
  Field(const std::filesystem::path& file, const Node::Child& child, std::string path = "")
      : file_(&file), child_(&child), path_(std::move(path)) {}

  [[nodiscard]] const std::string& key() const { return child_->key; }
  [[nodiscard]] bool is_scalar() const { return node().kind == Node::Kind::kScalar; }
  [[nodiscard]] bool is_list() const { return node().kind == Node::Kind::kList; }
  [[nodiscard]] std::string Origin() const { return Where(*file_, child_->line, path_); }
  [[noreturn]] void Fail(std::string_view cause) const { throw Error(Origin(), cause); }

  // A key with no value reads as an empty list or map: its contents are often commented out.
  [[nodiscard]] std::vector<Field> Items(std::size_t max_items) const;
  [[nodiscard]] std::vector<Field> Entries() const { return Children(Node::Kind::kMap); }
  void RefuseUnknownKeys(const std::vector<std::string_view>& keys) const;
  [[nodiscard]] std::optional<Field> Find(std::string_view key) const;
  [[nodiscard]] Field Require(std::string_view key) const;

  [[nodiscard]] const std::string& Text() const;
  // Returns an absolute path. A relative one starts at the file's folder.
  [[nodiscard]] std::filesystem::path Path() const;
  // Returns the index of this value in `names`. `what` is the noun for errors, such as "lane".
  [[nodiscard]] std::size_t IndexIn(const std::vector<std::string_view>& names,
                                    std::string_view what) const;
  // Fails if this name of a list item is among `taken`, the names of the items before it.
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
  [[nodiscard]] std::vector<Field> Children(Node::Kind kind) const;

  const std::filesystem::path* file_;
  const Node::Child* child_;
  std::string path_;
};

// Whether `text` is one line of 1 to `max_bytes` bytes, with no control characters.
bool IsPrintable(const std::string& text, std::size_t max_bytes);

// Returns views of the names of keys, lanes, models or tensors.
template <typename T>
std::vector<std::string_view> NamesOf(const std::vector<T>& items) {
  std::vector<std::string_view> names;
  for (const T& item : items) {
    if constexpr (requires { item.spec; }) {
      names.emplace_back(item.spec.name);
    } else {
      names.emplace_back(item.name);
    }
  }
  return names;
}

}  // namespace laneway::config

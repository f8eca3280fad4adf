#include "server/config/field.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "core/units.h"
#include "server/config/choices.h"

namespace laneway::config {

void Field::Expect(Node::Kind kind) const {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"nothing", "a single value", "a list ('- item' lines)", "a map ('key: value' lines)"});
  const Node::Kind found = node().kind;
  if (found == kind) return;
  if (found == Node::Kind::kNull) {
    if (kind == Node::Kind::kScalar) Fail("has no value");
    return;
  }
  const bool squeezed =
      kind == Node::Kind::kMap && node().text.find_first_of(":=") != std::string::npos;
  Fail(Cat("expected ", kKinds.at(static_cast<std::size_t>(kind)), ", but found ",
           found == Node::Kind::kScalar ? Quote(node().text)
                                        : Cat(kKinds.at(static_cast<std::size_t>(found))),
           squeezed ? "; a key takes a colon and a plain space" : ""));
}

std::vector<Field> Field::Items(std::size_t most) const {
  Expect(Node::Kind::kList);
  if (node().children.size() > most) {
    Fail(Cat("has ", node().children.size(), " items, over the limit of ", most));
  }
  std::vector<Field> items;
  items.reserve(node().children.size());
  for (const Node::Child& child : node().children) {
    items.emplace_back(*file_, child, ItemPath(path_, items.size()));
  }
  return items;
}

std::vector<Field> Field::Entries() const {
  Expect(Node::Kind::kMap);
  std::vector<Field> entries;
  entries.reserve(node().children.size());
  for (const Node::Child& child : node().children) {
    entries.emplace_back(*file_, child, KeyPath(path_, child.key));
  }
  return entries;
}

void Field::AllowKeys(std::initializer_list<std::string_view> keys) const {
  for (const Field& entry : Entries()) {
    if (std::ranges::find(keys, entry.key()) != keys.end()) continue;
    if (entry.key().find(':') != std::string::npos) {
      entry.Fail("unknown key; a colon needs a space after it");
    }
    if (entry.node().kind == Node::Kind::kNull && entry.key().find_first_of("0123456789") == 0) {
      entry.Fail("unknown key; a comma ends a value, so write numbers as 1000 or 1.5");
    }
    const std::size_t dot = entry.key().find('.');
    if (const std::string outer = entry.key().substr(0, dot); std::ranges::count(keys, outer) > 0) {
      entry.Fail(Cat("unknown key; a dot stands for nesting, so write ",
                     Quote(entry.key().substr(dot + 1)), " indented under ", Quote(outer)));
    }
    entry.Fail(Cat("unknown key; ", OfferChoices(entry.key(), keys)));
  }
}

std::optional<Field> Field::Find(std::string_view key) const {
  Expect(Node::Kind::kMap);
  const auto found = std::ranges::find(node().children, key, &Node::Child::key);
  if (found == node().children.end()) return std::nullopt;
  return Field(*file_, *found, KeyPath(path_, key));
}

Field Field::Require(std::string_view key) const {
  std::optional<Field> field = Find(key);
  if (!field) Fail(Cat("needs the key '", key, '\''));
  return *std::move(field);
}

const std::string& Field::Text() const {
  Expect(Node::Kind::kScalar);
  return node().text;
}

const std::string& Field::Name() const {
  if (!IsName(Text())) {
    Fail(Cat(Quote(Text()), " is not a name: use 1 to 64 letters, digits, '_', '-' and '.'"));
  }
  return Text();
}

std::int64_t Field::Integer(std::int64_t least, std::int64_t most) const {
  std::int64_t value = 0;
  if (!absl::SimpleAtoi(Text(), &value) || value < least || value > most) {
    Fail(Cat(Quote(Text()), " is not a whole number from ", least, " to ", most));
  }
  return value;
}

std::uint64_t Field::Bytes(std::uint64_t most) const {
  const std::uint64_t bytes = Parse(ParseBytes);
  if (bytes > most) Fail(Cat(Quote(Text()), " is over the limit of ", FormatBytes(most)));
  return bytes;
}

std::uint64_t Field::PositiveBytes(std::uint64_t most) const {
  const std::uint64_t bytes = Bytes(most);
  if (bytes == 0) Fail("must be more than zero");
  return bytes;
}

Duration Field::PositiveDuration() const {
  const Duration duration = Parse(ParseDuration);
  if (duration == Duration::zero()) Fail("must be more than zero");
  return duration;
}

std::filesystem::path Field::Path() const {
  if (Text().empty()) Fail("has no value");
  // Links and ".." stay as typed: a link's target may have another extension, and ".." after a
  // link does not cancel it.
  std::filesystem::path path;
  for (const auto& part : std::filesystem::absolute(*file_).parent_path() / Text()) {
    if (part != ".") path /= part;
  }
  return path;
}

std::size_t Field::IndexIn(const std::vector<std::string_view>& names,
                           std::string_view what) const {
  const auto found = std::ranges::find(names, Text());
  if (found == names.end()) {
    Fail(Cat("unknown ", what, ' ', Quote(Text()), "; ", OfferChoices(Text(), names)));
  }
  return found - names.begin();
}

void Field::CheckUnused(const std::vector<std::string_view>& taken) const {
  const auto first = std::ranges::find(taken, Text());
  if (first == taken.end()) return;
  Fail(Cat("duplicate name ", Quote(Text()), ", first given in ",
           ItemPath(path_.substr(0, path_.rfind('[')), first - taken.begin())));
}

}  // namespace laneway::config

// Writes JSON that is always valid.
#pragma once

#include <absl/status/status.h>

#include <concepts>
#include <string>
#include <string_view>

#include "core/tensor/tensor.h"
#include "server/http/body.h"

namespace laneway::http {

// Appends one value to a body, and puts in the commas.
class JsonWriter {
 public:
  explicit JsonWriter(Body& out) : out_(out) {}

  JsonWriter& Object() { return Open('{'); }
  JsonWriter& EndObject() { return Shut('}'); }
  JsonWriter& Array() { return Open('['); }
  JsonWriter& EndArray() { return Shut(']'); }
  JsonWriter& Key(std::string_view name);

  // Bytes that are not UTF-8 are escaped as for the log, so it is not for a tensor's elements.
  JsonWriter& Text(std::string_view text);
  JsonWriter& Integer(std::integral auto number) { return Literal(std::to_string(number)); }
  JsonWriter& Bool(bool truth) { return Literal(truth ? "true" : "false"); }
  JsonWriter& Null() { return Literal("null"); }

  // Each element of a packed tensor as a value, in digits that read back as the same element.
  // OUT_OF_RANGE, with its index, for one that JSON lacks: a NaN, an infinity, or bytes that are
  // not UTF-8.
  absl::Status Elements(DataType type, std::string_view data);

 private:
  JsonWriter& Open(char bracket);
  JsonWriter& Shut(char bracket);
  JsonWriter& Literal(std::string_view text);
  JsonWriter& Escaped(std::string_view utf8);
  template <typename T>
  absl::Status Numbers(DataType type, std::string_view data);

  Body& out_;
  bool after_value_ = false;
};

bool IsUtf8(std::string_view text);

// Passes on a text that comes in parts, which may end within a character.
class WholeCharacters {
 public:
  // All that has come and has not been returned yet, but for the start of an unfinished character.
  std::string Add(std::string_view part);
  // OUT_OF_RANGE if the text has ended within a character.
  [[nodiscard]] absl::Status End() const;

 private:
  std::string unfinished_;
};

}  // namespace laneway::http

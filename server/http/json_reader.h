// Reads JSON with simdjson's On Demand parser, which checks only what is read. So a reader must
// read every value or reject it. These functions throw; ReadJson catches.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/strings/cord.h>
#include <simdjson.h>

#include <string>
#include <string_view>

#include "server/protocol/parameters.h"

namespace laneway::http {

using JsonValue = simdjson::ondemand::value;
using JsonObject = simdjson::ondemand::object;

// JSON up to this size is read as soon as it arrives, and in a parser that the thread keeps.
inline constexpr std::size_t kMaxInlineJson = std::size_t{32} << 10U;

struct Rejection : std::exception {
  explicit Rejection(absl::Status cause) : status(std::move(cause)) {}

  absl::Status status;
};

[[noreturn]] void Reject(const std::string& cause);  // With INVALID_ARGUMENT.
void Require(const absl::Status& status);
template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// Gives `read` the object that `text` holds. Its strings are valid during that call only.
absl::Status ReadJson(const absl::Cord& text, absl::FunctionRef<void(JsonObject)> read);

// A field that is null is taken to be absent. A repeated name is rejected. `read` is not given the
// fields that are `peeked`.
void ForEachField(JsonObject object, absl::FunctionRef<void(std::string_view, JsonValue)> read,
                  std::initializer_list<std::string_view> peeked = {});
// Reads a required string ahead of its turn, and rewinds the object. Name it to ForEachField as
// peeked, since the parser has room to read each string only once.
std::string_view PeekString(JsonObject& object, const char* name, std::string_view owner);
[[noreturn]] void RejectField(std::string_view name, std::string_view owner);

// In these, `what` names the value for an error.
JsonObject AsObject(JsonValue value, std::string_view what);
void ForEachItem(JsonValue value, std::string_view what, absl::FunctionRef<void(JsonValue)> read);
std::string_view AsString(JsonValue value, std::string_view what);
bool AsBool(JsonValue value, std::string_view what);
std::int64_t AsInteger(JsonValue value, std::string_view what);

inline bool IsArray(JsonValue& value) { return value.raw_json_token().starts_with('['); }
// The value as it was written, safe to show, or "an object" or "an array".
std::string Spelling(JsonValue& value);

// A parameter is a string, a number or a boolean.
void ReadParameter(std::string_view name, JsonValue value, Parameters& parameters);
void ReadParameters(JsonValue object, Parameters& parameters);

}  // namespace laneway::http

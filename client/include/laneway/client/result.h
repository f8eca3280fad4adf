// How the client library reports failure.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

namespace laneway::client {

// gRPC's codes, with gRPC's numbers.
enum class StatusCode : std::uint8_t {
  kCancelled = 1,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
  kUnauthenticated,
};

struct Error {
  StatusCode code = StatusCode::kUnknown;
  std::string message;  // Usually the server's own text: escape it before showing it.

  // "NOT_FOUND: the message", with control characters escaped.
  [[nodiscard]] std::string ToString() const;
};

// A value, or the error that took its place.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return std::holds_alternative<T>(state_); }

  // Throws std::bad_variant_access if ok().
  [[nodiscard]] const Error& error() const { return std::get<Error>(state_); }

  // These throw std::runtime_error, with the error's text, unless ok().
  [[nodiscard]] const T& value() const& {
    RequireValue();
    return std::get<T>(state_);
  }
  [[nodiscard]] T value() && {
    RequireValue();
    return std::get<T>(std::move(state_));
  }

 private:
  void RequireValue() const {
    if (!ok()) throw std::runtime_error(error().ToString());
  }

  std::variant<T, Error> state_;
};

}  // namespace laneway::client

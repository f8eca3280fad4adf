#include "client/commands/remote.h"

#include <absl/strings/numbers.h>

#include "core/text.h"

namespace laneway::client {

absl::Status CheckTarget(const std::string& target) {
  constexpr int kLastPort = 65535;
  const std::size_t colon = target.rfind(':');
  int port = 0;
  if (colon != std::string::npos && colon > 0 && target.find('/') == std::string::npos &&
      absl::SimpleAtoi(target.substr(colon + 1), &port) && port > 0 && port <= kLastPort) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Cat("--target: ", Quote(target), " is not HOST:PORT, such as ", kDefaultTarget));
}

absl::Status PrintableError(const Error& error) {
  return {static_cast<absl::StatusCode>(error.code), error.ToString()};
}

absl::Status FirstCallError(const Error& error, const std::string& target) {
  absl::Status status = PrintableError(error);
  if (error.code != StatusCode::kUnavailable && error.code != StatusCode::kDeadlineExceeded) {
    return status;
  }
  return {status.code(),
          Cat("no server is ready at ", OneLine(target),
              ": start one with `laneway serve`, or name another with --target HOST:PORT\n  ",
              status.message())};
}

}  // namespace laneway::client

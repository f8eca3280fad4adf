// How a failure looks to an HTTP client.
#pragma once

#include <absl/status/status.h>

#include <optional>

#include "core/base/clock.h"
#include "server/http/message.h"

namespace laneway::http {

// The Open Inference Protocol's error is a string, and OpenAI's is an object.
enum class ErrorStyle : std::uint8_t { kInference, kOpenAi };

inline ErrorStyle ErrorStyleOf(const HttpRequest& request) {
  return request.target.starts_with("/v1/") ? ErrorStyle::kOpenAi : ErrorStyle::kInference;
}

HttpResponse ErrorResponse(ErrorStyle style, int status, std::string_view cause);
// Every 503 has a Retry-After, which is a second if `retry_after` is unset.
HttpResponse ErrorResponse(ErrorStyle style, const absl::Status& error,
                           std::optional<Duration> retry_after = std::nullopt);

}  // namespace laneway::http

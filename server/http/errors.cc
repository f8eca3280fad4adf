#include "server/http/errors.h"

#include "server/http/json_writer.h"

namespace laneway::http {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    // A missing feature is no 501, which clients would try again and monitors would count as a
    // fault of the server's.
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
      return 400;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kOutOfRange:  // The reply has a value that JSON lacks.
      return 406;
    case absl::StatusCode::kAlreadyExists:
      return 409;
    case absl::StatusCode::kResourceExhausted:
      return 413;
    case absl::StatusCode::kCancelled:
      return 499;
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

}  // namespace

HttpResponse ErrorResponse(ErrorStyle style, int status, std::string_view cause) {
  HttpResponse response{.status = status};
  JsonWriter json(response.body);
  json.Object().Key("error");
  if (style == ErrorStyle::kInference) {
    json.Text(cause);
  } else {
    json.Object().Key("message").Text(cause);
    json.Key("type").Text(status < 500 ? "invalid_request_error" : "server_error");
    json.Key("param").Null().Key("code").Null().EndObject();
  }
  json.EndObject();
  return response;
}

HttpResponse ErrorResponse(ErrorStyle style, const absl::Status& error,
                           std::optional<Duration> retry_after) {
  HttpResponse response =
      ErrorResponse(style, HttpStatusOf(error.code()), std::string(error.message()));
  if (!absl::IsUnavailable(error)) return response;
  const Duration wait = retry_after.value_or(std::chrono::seconds(1));
  // The standard header has only whole seconds. OpenAI's clients prefer the second.
  response.headers = {
      {"Retry-After", std::to_string(std::chrono::ceil<std::chrono::seconds>(wait).count())},
      {"Retry-After-Ms", std::to_string(wait / std::chrono::milliseconds(1))}};
  return response;
}

}  // namespace laneway::http

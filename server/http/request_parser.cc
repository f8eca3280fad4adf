#include "server/http/request_parser.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <stdexcept>

#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway::http {

namespace beast = boost::beast;

// A header takes some 200 bytes beside its text, for as long as its request waits.
constexpr std::size_t kMaxHeaders = 256;

RequestParser::RequestParser(const ServerOptions& options) : options_(options) {
  parser_.header_limit(static_cast<std::uint32_t>(options.limits.metadata));
  parser_.body_limit(options.max_body);
}

std::optional<RequestParser::Refusal> RequestParser::Parse(beast::flat_buffer& input) {
  ErrorCode error;
  while (!error && input.size() != 0 && !done()) {
    const bool in_head = !has_head();
    try {
      const std::size_t used = parser_.put(input.data(), error);
      input.consume(used);
      consumed_ += used;
    } catch (const std::length_error&) {
      return Refusal{431, "a header is over 64 KiB, which is the limit for one"};
    }
    if (head_.target.empty()) head_.target = std::string(parser_.get().target());
    const bool unfinished = error == beast::http::error::need_more;
    // Beast bounds neither headers that come in pieces, nor a chunk's extensions and trailers.
    if ((in_head ? consumed_ : 0) + (unfinished ? input.size() : 0) > options_.limits.metadata) {
      error = beast::http::error::header_limit;
    }
    if (error || !in_head || !has_head()) continue;
    if (std::optional<Refusal> refusal = AcceptHead()) return refusal;
  }
  if (!error || error == beast::http::error::need_more) return std::nullopt;
  return RefusalFor(error);
}

std::optional<RequestParser::Refusal> RequestParser::AcceptHead() {
  head_.method = std::string(parser_.get().method_string());
  for (const auto& field : parser_.get()) {
    if (head_.headers.size() == kMaxHeaders) {
      return Refusal{431, Cat("there are over ", kMaxHeaders, " headers")};
    }
    auto& [name, value] =
        head_.headers.emplace_back(std::string(field.name_string()), std::string(field.value()));
    absl::AsciiStrToLower(&name);
    // Beast would take such a request to have no body, and its body to be the next request.
    if (name == "transfer-encoding" && !absl::EqualsIgnoreCase(value, "chunked")) {
      return Refusal{501, Cat("the Transfer-Encoding is ", Quote(value), ", and not chunked")};
    }
    if (name == "expect" && absl::EqualsIgnoreCase(value, "100-continue")) {
      expects_continue_ = !is_http_1_0();
    }
  }
  return std::nullopt;
}

RequestParser::Refusal RequestParser::RefusalFor(ErrorCode error) const {
  if (error == beast::http::error::header_limit) {
    return {431,
            "the headers are over connections.metadata, " + FormatBytes(options_.limits.metadata)};
  }
  if (error == beast::http::error::body_limit) {
    return {413, Cat("the body is over ", FormatBytes(options_.max_body),
                     ", the limit that follows from max_message")};
  }
  return {400, "the request is not valid HTTP/1.1: " + error.message()};
}

std::uint64_t RequestParser::announced_bytes() const {
  return has_head() ? parser_.content_length_remaining().value_or(0) : 0;
}

HttpRequest RequestParser::TakeRequest() {
  head_.body = std::move(parser_.get().body());
  return std::exchange(head_, {});
}

}  // namespace laneway::http

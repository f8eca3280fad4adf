// Holds Beast's parser to a server's limits, and collects one request from it.
#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>

#include "server/http/server.h"

namespace laneway::http {

using ErrorCode = boost::system::error_code;

// A body for Beast that grows as its bytes arrive, and never by the length that a header claims.
// NOLINTBEGIN(readability-identifier-naming): Beast's names.
struct CordBody {
  using value_type = absl::Cord;

  class reader {
   public:
    reader(const auto& /*head*/, absl::Cord& body) : body_(body) {}
    static void init(const boost::optional<std::uint64_t>& /*length*/, ErrorCode& error) {
      error = {};
    }
    std::size_t put(const boost::asio::const_buffer& bytes, ErrorCode& error) {
      error = {};
      body_.Append(absl::string_view(static_cast<const char*>(bytes.data()), bytes.size()));
      return bytes.size();
    }
    static void finish(ErrorCode& error) { error = {}; }

   private:
    absl::Cord& body_;
  };
};
// NOLINTEND(readability-identifier-naming)

class RequestParser {
 public:
  struct Refusal {
    int status;
    std::string cause;
  };

  explicit RequestParser(const ServerOptions& options);

  // Consumes what it can of `input`, and nothing beyond the request's end.
  std::optional<Refusal> Parse(boost::beast::flat_buffer& input);

  [[nodiscard]] bool has_head() const { return parser_.is_header_done(); }
  [[nodiscard]] bool done() const { return parser_.is_done(); }
  // The request's size, as far as it is known yet.
  [[nodiscard]] std::uint64_t expected_bytes() const { return consumed_ + announced_bytes(); }
  [[nodiscard]] std::uint64_t body_bytes() const {
    return parser_.get().body().size() + announced_bytes();
  }
  [[nodiscard]] std::uint64_t consumed_bytes() const { return consumed_; }
  // True once, if the client waits for "100 Continue" before it sends the body.
  bool TakeExpectation() { return std::exchange(expects_continue_, false); }
  [[nodiscard]] bool keep_alive() const { return done() && parser_.keep_alive(); }
  [[nodiscard]] bool is_http_1_0() const { return has_head() && parser_.get().version() == 10; }
  [[nodiscard]] bool is_head() const {
    return parser_.get().method() == boost::beast::http::verb::head;
  }

  // With no body. It has the target as soon as that is read, and the rest once `has_head`.
  [[nodiscard]] const HttpRequest& head() const { return head_; }
  // With as much of the body as has been read.
  HttpRequest TakeRequest();

 private:
  [[nodiscard]] std::uint64_t announced_bytes() const;
  std::optional<Refusal> AcceptHead();
  [[nodiscard]] Refusal RefusalFor(ErrorCode error) const;

  const ServerOptions& options_;
  boost::beast::http::request_parser<CordBody> parser_;
  HttpRequest head_;  // Copied before the body, since Beast adds a body's trailers to its own.
  std::uint64_t consumed_ = 0;
  bool expects_continue_ = false;
};

}  // namespace laneway::http

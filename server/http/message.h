// An HTTP request and its response, in no library's terms.
#pragma once

#include <absl/strings/cord.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/http/body.h"

namespace laneway::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // The first header with this name, which is in lower case.
  [[nodiscard]] std::optional<std::string_view> Header(std::string_view name) const {
    const auto found = std::ranges::find(headers, name, &Headers::value_type::first);
    if (found == headers.end()) return std::nullopt;
    return found->second;
  }
  // Still percent-encoded.
  [[nodiscard]] std::string_view path() const {
    return std::string_view(target).substr(0, target.find('?'));
  }

  std::string method;
  std::string target;
  Headers headers;  // Names are in lower case.
  absl::Cord body;
};

struct HttpResponse {
  int status = 200;
  Body body;
  const char* content_type = "application/json";
  Headers headers;
};

// The way back to one request's client. The request gets either one Send, or parts of which exactly
// one is the last. Any thread may send, and nothing blocks. What is sent to a connection that has
// closed is dropped.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void Send(HttpResponse response) = 0;
  // The status and headers are those of the first part. `held` is released, with no lock held, once
  // the part has been written or dropped.
  virtual void SendPart(HttpResponse part, bool last, std::shared_ptr<void> held) = 0;
  // Counts these bytes against the connection's memory for as long as the result lives.
  virtual std::shared_ptr<void> Charge(std::uint64_t bytes) = 0;
  // Only Handler::Handle may call it. `notify` is called at most once, and perhaps at once, if the
  // connection ends or its client closes it before the response has been written.
  virtual void OnClientGone(std::function<void()> notify) = 0;
};

}  // namespace laneway::http

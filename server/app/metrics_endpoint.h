// The Prometheus endpoint.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>

#include "server/http/server.h"
#include "server/metrics/exposition.h"

namespace laneway {

// Answers GET /metrics on one thread, which never waits for a client. A connection carries one
// request. When there are too many, the one that has waited longest gives way, so idle and slow
// clients cannot keep a scrape out. prometheus-cpp's own server gives each of them a thread.
class MetricsEndpoint final : private http::Handler {
 public:
  using Fill = std::function<void(Scrape&)>;

  // `fill` is called on the endpoint's thread, until the endpoint is destroyed.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const Address& address, Fill fill);
  explicit MetricsEndpoint(Fill fill) : fill_(std::move(fill)) {}

  // With the port really taken.
  [[nodiscard]] const Address& address() const { return server_->address(); }

 private:
  void Handle(http::HttpRequest request,
              const std::shared_ptr<http::Responder>& responder) override;
  std::optional<http::HttpResponse> Refuse(const http::HttpRequest& head, int status,
                                           const std::string& cause) override;
  [[nodiscard]] bool KeepsConnections() const override { return false; }

  const Fill fill_;
  std::unique_ptr<http::Server> server_;
};

}  // namespace laneway

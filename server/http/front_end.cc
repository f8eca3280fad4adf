#include "server/http/front_end.h"

#include "core/base/status.h"
#include "server/http/errors.h"
#include "server/http/routes.h"
#include "server/http/server.h"
#include "server/net/wire_limits.h"
#include "server/protocol/live_count.h"

namespace laneway::http {
namespace {

class HttpFrontEnd final : public FrontEnd, private Handler {
 public:
  explicit HttpFrontEnd(const Wiring& wiring) : environment_(wiring) {}
  HttpFrontEnd(const HttpFrontEnd&) = delete;
  HttpFrontEnd& operator=(const HttpFrontEnd&) = delete;

  ~HttpFrontEnd() override {
    if (server_ != nullptr) server_->Stop();
    environment_.service.SetPolled(this, false);
    LiveCount::AwaitZero(environment_.live_exchanges);
  }

  absl::Status Listen(const Wiring& wiring) {
    const Config& config = wiring.server.config;
    LANEWAY_ASSIGN_OR_RETURN(Listener listener, Listener::Bind(*config.http, "--http"));
    const ServerOptions options{.thread_name = "http",
                                .bulk_thread = true,
                                .tls = config.service.tls,
                                .limits = config.service.connections,
                                .max_body = WireLimit(config.max_message),
                                .connections = &wiring.connections,
                                .monitor = &wiring.monitor};
    LANEWAY_ASSIGN_OR_RETURN(server_, Server::Start(std::move(listener), options, *this));
    return absl::OkStatus();
  }

  [[nodiscard]] const Address& address() const override { return server_->address(); }
  [[nodiscard]] bool sending() const override { return server_->responding(); }

 private:
  void Handle(HttpRequest request, const std::shared_ptr<Responder>& responder) override {
    RouteRequest(environment_, std::move(request), responder);
  }

  std::optional<HttpResponse> Screen(const HttpRequest& head, std::uint64_t body_bytes) override {
    return RefusalOf(head, body_bytes, environment_.server.config);
  }

  std::optional<HttpResponse> Refuse(const HttpRequest& head, int status,
                                     const std::string& cause) override {
    return ErrorResponse(ErrorStyleOf(head), status, cause);
  }

  // During a drain, each client is sent on to another server as soon as it has its answer.
  [[nodiscard]] bool KeepsConnections() const override { return !environment_.service.draining(); }

  // While this port's messages flow, its thread collects their results as gRPC's poller does.
  bool Poll() override {
    const TimePoint now = Clock::now();
    const bool polls =
        environment_.server.config.polling == true && environment_.traffic.Polls(now);
    if (polls != std::exchange(polling_, polls)) environment_.service.SetPolled(this, polls);
    if (polls) environment_.service.Poll(now);
    return polls;
  }

  // The environment's threads use connections, and so they end before the server is destroyed.
  std::unique_ptr<Server> server_;
  Environment environment_;
  bool polling_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FrontEnd>> StartFrontEnd(const FrontEnd::Wiring& wiring) {
  auto front_end = std::make_unique<HttpFrontEnd>(wiring);
  LANEWAY_RETURN_IF_ERROR(front_end->Listen(wiring));
  return front_end;
}

}  // namespace laneway::http

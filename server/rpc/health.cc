#include "server/rpc/health.h"

#include "core/text.h"
#include "server/rpc/stream_call.h"

namespace laneway {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse HealthOf(const ServerState& state, const std::string& service) {
  HealthCheckResponse health;
  if (service.empty() || service == "readiness") {
    health.set_status(state.ready() ? HealthCheckResponse::SERVING
                                    : HealthCheckResponse::NOT_SERVING);
  } else {
    health.set_status(service == "liveness" ? HealthCheckResponse::SERVING
                                            : HealthCheckResponse::SERVICE_UNKNOWN);
  }
  return health;
}

class HealthWatch final : public Conversation {
 public:
  explicit HealthWatch(StreamCall& call) : call_(call) {}

  void OnMessage(Payload message) override {
    absl::StatusOr<HealthCheckRequest> request = ParseControl<HealthCheckRequest>(message);
    if (!request.ok()) {
      call_.Finish(request.status());
      return;
    }
    {
      const std::lock_guard lock(mutex_);
      service_ = request->service();
    }
    OnTick();
  }

  void OnTick() override {
    const std::lock_guard lock(mutex_);
    if (service_) {
      const HealthCheckResponse health = HealthOf(call_.site().state, *service_);
      if (std::exchange(told_, health.status()) != health.status()) {
        call_.Push(health.SerializeAsString());
      }
    }
    if (call_.site().stopping) call_.Finish(absl::UnavailableError("the server has stopped"));
  }

 private:
  StreamCall& call_;
  std::mutex mutex_;  // Guards the rest, and keeps the changes in order.
  std::optional<std::string> service_;
  HealthCheckResponse::ServingStatus told_ = HealthCheckResponse::UNKNOWN;
};

}  // namespace

absl::StatusOr<HealthCheckResponse> Describe(const ServerState& state,
                                             const HealthCheckRequest& request) {
  HealthCheckResponse health = HealthOf(state, request.service());
  if (health.status() != HealthCheckResponse::SERVICE_UNKNOWN) return health;
  return absl::NotFoundError(Cat("there is no health service ", Quote(request.service()),
                                 "; there are '', 'readiness' and 'liveness'"));
}

std::unique_ptr<Conversation> NewHealthWatch(StreamCall& call) {
  return std::make_unique<HealthWatch>(call);
}

}  // namespace laneway

#include "server/grpc/health.h"

#include "core/base/text.h"
#include "server/grpc/stream_call.h"

namespace laneway {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse HealthOf(const ServerView& server, const std::string& service) {
  HealthCheckResponse health;
  if (service.empty() || service == "readiness" || service == "inference.GRPCInferenceService") {
    health.set_status(server.ready() ? HealthCheckResponse::SERVING
                                     : HealthCheckResponse::NOT_SERVING);
  } else {
    health.set_status(service == "liveness" ? HealthCheckResponse::SERVING
                                            : HealthCheckResponse::SERVICE_UNKNOWN);
  }
  return health;
}

class HealthWatch final : public StreamHandler {
 public:
  explicit HealthWatch(StreamCall& call) : call_(call) {}

  void OnMessage(Payload message) override {
    absl::StatusOr<HealthCheckRequest> request = ParseControl<HealthCheckRequest>(message);
    if (!request.ok()) {
      call_.Finish(request.status());
      return;
    }
    {
      const MutexLock lock(mutex_);
      service_ = request->service();
    }
    OnTick();
  }

  void OnTick() override {
    const MutexLock lock(mutex_);
    if (service_) {
      const HealthCheckResponse health = HealthOf(call_.environment().server, *service_);
      if (std::exchange(told_, health.status()) != health.status()) {
        call_.Push(health.SerializeAsString());
      }
    }
    if (call_.environment().stopping)
      call_.Finish(absl::UnavailableError("the server has stopped"));
  }

 private:
  StreamCall& call_;
  Mutex mutex_;  // It also keeps the changes in order.
  std::optional<std::string> service_ ABSL_GUARDED_BY(mutex_);
  HealthCheckResponse::ServingStatus told_ ABSL_GUARDED_BY(mutex_) = HealthCheckResponse::UNKNOWN;
};

}  // namespace

absl::StatusOr<HealthCheckResponse> Describe(const ServerView& server,
                                             const HealthCheckRequest& request) {
  HealthCheckResponse health = HealthOf(server, request.service());
  if (health.status() != HealthCheckResponse::SERVICE_UNKNOWN) return health;
  return absl::NotFoundError(Cat("there is no health service ", Quote(request.service()),
                                 "; there are '', 'readiness' and 'liveness'"));
}

std::unique_ptr<StreamHandler> NewHealthWatch(StreamCall& call) {
  return std::make_unique<HealthWatch>(call);
}

}  // namespace laneway

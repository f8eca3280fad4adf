// What each method but ModelInfer does.

#include <absl/container/flat_hash_map.h>

#include "core/base/text.h"
#include "server/grpc/health.h"
#include "server/grpc/reflection.h"
#include "server/grpc/status.h"
#include "server/grpc/stream_call.h"
#include "server/protocol/describe.h"
#include "server/protocol/repository.h"

namespace laneway {
namespace {

// Handles each request on the admin thread, so that no number of them holds up a poller.
template <typename Request>
class Control final : public StreamHandler {
 public:
  using Handler = void (*)(StreamCall&, const Request&);

  Control(StreamCall& call, Handler handle) : call_(call), handle_(handle) {}

  void OnMessage(Payload message) override {
    call_.environment().admin.Post(
        [this, held = call_.shared_from_this(), sent = std::move(message)] {
          if (over_) return;
          if (const absl::StatusOr<Request> request = ParseControl<Request>(sent); request.ok()) {
            handle_(call_, *request);
          } else {
            call_.Finish(request.status());
          }
        });
  }

  void OnDone() override { over_ = true; }

 private:
  StreamCall& call_;
  Handler handle_;
  std::atomic<bool> over_ = false;
};

using Opener = std::function<std::unique_ptr<StreamHandler>(StreamCall&)>;

template <typename Request>
Opener Handled(void (*handle)(StreamCall&, const Request&)) {
  return [handle](StreamCall& call) { return std::make_unique<Control<Request>>(call, handle); };
}

// For a method whose response has no fields.
void Conclude(StreamCall& call, const absl::Status& status) {
  if (status.ok()) call.Push("");
  call.Finish(status);
}

template <typename Response>
void Conclude(StreamCall& call, const absl::StatusOr<Response>& response) {
  if (response.ok()) call.Push(response->SerializeAsString());
  call.Finish(response.status());
}

template <typename Request>
void DescribeServer(StreamCall& call, const Request& request) {
  Conclude(call, Describe(call.environment().server, request));
}

template <typename Request>
void ChangeModels(StreamCall& call, const Request& request) {
  absl::StatusOr<ModelControlRequest> change = ModelControlFor(call.environment().server, request);
  if (!change.ok()) {
    call.Finish(change.status());
    return;
  }
  // A load may outlast its call, and the front end too.
  change->done = [waiting = call.weak_from_this()](const absl::Status& end) {
    if (const std::shared_ptr<StreamCall> open = waiting.lock()) Conclude(*open, end);
  };
  call.environment().requests.Post(*std::move(change));
}

void AddRegion(StreamCall& call, const inference::SystemSharedMemoryRegisterRequest& request) {
  Conclude(call, call.environment().service.regions().Register(
                     request.name(), request.key(), request.offset(), request.byte_size()));
}

void RemoveRegion(StreamCall& call, const inference::SystemSharedMemoryUnregisterRequest& request) {
  call.environment().service.regions().Unregister(request.name());
  Conclude(call, absl::OkStatus());
}

// There are none, but clients of system shared memory begin by removing both kinds.
void RemoveCudaRegion(StreamCall& call,
                      const inference::SystemSharedMemoryUnregisterRequest& /*request*/) {
  Conclude(call, absl::OkStatus());
}

void AnswerReflection(StreamCall& call,
                      const grpc::reflection::v1::ServerReflectionRequest& asked) {
  call.Reply(Reflect(asked).SerializeAsString());
}

absl::flat_hash_map<std::string, Opener> AllMethods() {
  namespace in = inference;
  const std::string own = "/inference.GRPCInferenceService/";
  return {
      {own + "ModelStreamInfer", NewInferStream},
      {own + "ServerLive", Handled(DescribeServer<in::ServerLiveRequest>)},
      {own + "ServerReady", Handled(DescribeServer<in::ServerReadyRequest>)},
      {own + "ServerMetadata", Handled(DescribeServer<in::ServerMetadataRequest>)},
      {own + "ModelReady", Handled(DescribeServer<in::ModelReadyRequest>)},
      {own + "ModelMetadata", Handled(DescribeServer<in::ModelMetadataRequest>)},
      {own + "ModelConfig", Handled(DescribeServer<in::ModelConfigRequest>)},
      {own + "ModelStatistics", Handled(DescribeServer<in::ModelStatisticsRequest>)},
      {own + "RepositoryIndex", Handled(DescribeServer<in::RepositoryIndexRequest>)},
      {own + "RepositoryModelLoad", Handled(ChangeModels<in::RepositoryModelLoadRequest>)},
      {own + "RepositoryModelUnload", Handled(ChangeModels<in::RepositoryModelUnloadRequest>)},
      {own + "SystemSharedMemoryStatus",
       Handled(DescribeServer<in::SystemSharedMemoryStatusRequest>)},
      {own + "SystemSharedMemoryRegister", Handled(AddRegion)},
      {own + "SystemSharedMemoryUnregister", Handled(RemoveRegion)},
      {own + "CudaSharedMemoryUnregister", Handled(RemoveCudaRegion)},
      {"/laneway.control.Control/Status", Handled(DescribeServer<control::StatusRequest>)},
      {"/grpc.health.v1.Health/Check",
       Handled(DescribeServer<grpc::health::v1::HealthCheckRequest>)},
      {"/grpc.health.v1.Health/Watch", NewHealthWatch},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Handled(AnswerReflection)},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Handled(AnswerReflection)},
  };
}

}  // namespace

absl::StatusOr<std::unique_ptr<StreamHandler>> HandlerFor(StreamCall& call) {
  static const auto methods = AllMethods();
  const std::string& method = call.context().method();
  if (const auto found = methods.find(method); found != methods.end()) return found->second(call);
  return absl::UnimplementedError(
      Cat("the method ", Quote(method), " is not supported by Laneway"));
}

}  // namespace laneway

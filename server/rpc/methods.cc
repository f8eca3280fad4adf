// What each method but ModelInfer does.

#include <absl/container/flat_hash_map.h>

#include "core/text.h"
#include "server/rpc/describe.h"
#include "server/rpc/health.h"
#include "server/rpc/reflection.h"
#include "server/rpc/repository.h"
#include "server/rpc/status.h"
#include "server/rpc/stream_call.h"

namespace laneway {
namespace {

// Handles each request on the control thread, so that no number of them holds up a poller.
template <typename Request>
class Control final : public Conversation {
 public:
  using Handler = void (*)(StreamCall&, const Request&);

  Control(StreamCall& call, Handler handle) : call_(call), handle_(handle) {}

  void OnMessage(Payload message) override {
    call_.site().control.Post([this, held = call_.shared_from_this(), sent = std::move(message)] {
      if (over_) return;
      if (const absl::StatusOr<Request> request = ParseControl<Request>(sent); request.ok()) {
        handle_(call_, *request);
      } else {
        call_.Finish(request.status());
      }
    });
  }

  void OnOver() override { over_ = true; }

 private:
  StreamCall& call_;
  Handler handle_;
  std::atomic<bool> over_ = false;
};

using Opener = std::function<std::unique_ptr<Conversation>(StreamCall&)>;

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
void DescribeState(StreamCall& call, const Request& request) {
  Conclude(call, Describe(call.site().state, request));
}

template <typename Request>
void OrderChange(StreamCall& call, const Request& request) {
  absl::StatusOr<ModelOrder> order = OrderFor(call.site().state, request);
  if (!order.ok()) {
    call.Finish(order.status());
    return;
  }
  // A load may outlast its call, and the front end too.
  order->done = [waiting = call.weak_from_this()](const absl::Status& end) {
    if (const std::shared_ptr<StreamCall> open = waiting.lock()) Conclude(*open, end);
  };
  call.site().state.orders.Post(*std::move(order));
}

void ListRegions(StreamCall& call, const inference::SystemSharedMemoryStatusRequest& request) {
  const auto regions = call.site().regions.List(request.name());
  inference::SystemSharedMemoryStatusResponse response;
  for (const auto& region : regions.value_or(decltype(regions)::value_type())) {
    auto& listed = (*response.mutable_regions())[region->name];
    listed.set_name(region->name);
    listed.set_key(region->key);
    listed.set_offset(region->offset);
    listed.set_byte_size(region->bytes);
  }
  if (regions.ok()) call.Push(response.SerializeAsString());
  call.Finish(regions.status());
}

void AddRegion(StreamCall& call, const inference::SystemSharedMemoryRegisterRequest& request) {
  Conclude(call, call.site().regions.Register(request.name(), request.key(), request.offset(),
                                              request.byte_size()));
}

void RemoveRegion(StreamCall& call, const inference::SystemSharedMemoryUnregisterRequest& request) {
  call.site().regions.Unregister(request.name());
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
      {own + "ServerLive", Handled(DescribeState<in::ServerLiveRequest>)},
      {own + "ServerReady", Handled(DescribeState<in::ServerReadyRequest>)},
      {own + "ServerMetadata", Handled(DescribeState<in::ServerMetadataRequest>)},
      {own + "ModelReady", Handled(DescribeState<in::ModelReadyRequest>)},
      {own + "ModelMetadata", Handled(DescribeState<in::ModelMetadataRequest>)},
      {own + "ModelConfig", Handled(DescribeState<in::ModelConfigRequest>)},
      {own + "ModelStatistics", Handled(DescribeState<in::ModelStatisticsRequest>)},
      {own + "RepositoryIndex", Handled(DescribeState<in::RepositoryIndexRequest>)},
      {own + "RepositoryModelLoad", Handled(OrderChange<in::RepositoryModelLoadRequest>)},
      {own + "RepositoryModelUnload", Handled(OrderChange<in::RepositoryModelUnloadRequest>)},
      {own + "SystemSharedMemoryStatus", Handled(ListRegions)},
      {own + "SystemSharedMemoryRegister", Handled(AddRegion)},
      {own + "SystemSharedMemoryUnregister", Handled(RemoveRegion)},
      {own + "CudaSharedMemoryUnregister", Handled(RemoveCudaRegion)},
      {"/laneway.control.Control/Status", Handled(DescribeState<control::StatusRequest>)},
      {"/grpc.health.v1.Health/Check",
       Handled(DescribeState<grpc::health::v1::HealthCheckRequest>)},
      {"/grpc.health.v1.Health/Watch", NewHealthWatch},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Handled(AnswerReflection)},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Handled(AnswerReflection)},
  };
}

}  // namespace

absl::StatusOr<std::unique_ptr<Conversation>> ConversationFor(StreamCall& call) {
  static const auto methods = AllMethods();
  const std::string& method = call.context().method();
  if (const auto found = methods.find(method); found != methods.end()) return found->second(call);
  return absl::UnimplementedError(
      Cat("the method ", Quote(method), " is not supported by Laneway"));
}

}  // namespace laneway

#include "server/rpc/calls.h"
#include "server/rpc/describe.h"
#include "server/rpc/status.h"

namespace laneway {
namespace {

// A call that Describe answers at once.
template <typename Service, typename Request, typename Response>
class DescribeCall final : public CallEvent {
 public:
  using Writer = grpc::ServerAsyncResponseWriter<Response>;
  using Accept = void (Service::*)(grpc::ServerContext*, Request*, Writer*, grpc::CompletionQueue*,
                                   grpc::ServerCompletionQueue*, void*);

  DescribeCall(CallSite& site, Service& service, Accept accept)
      : live_(site), site_(site), service_(service), accept_(accept) {}

  void Await() {
    grpc::ServerCompletionQueue* queue = site_.transport.queue.get();
    (service_.*accept_)(&context_, &request_, &writer_, queue, queue,
                        static_cast<CallEvent*>(this));
  }

  void Proceed(bool ok) override {
    if (!ok || std::exchange(answered_, true)) {
      delete this;
      return;
    }
    (new DescribeCall(site_, service_, accept_))->Await();
    const absl::StatusOr<Response> response = Describe(site_.state, request_);
    if (response.ok()) {
      writer_.Finish(*response, grpc::Status::OK, static_cast<CallEvent*>(this));
    } else {
      writer_.FinishWithError(GrpcStatus(response.status()), static_cast<CallEvent*>(this));
    }
  }

 private:
  LiveCall live_;
  CallSite& site_;
  Service& service_;
  Accept accept_;
  grpc::ServerContext context_;
  Request request_;
  Writer writer_{&context_};
  bool answered_ = false;
};

template <typename Service, typename Request, typename Response>
void AwaitDescribeCall(CallSite& site, std::type_identity_t<Service>& service,
                       void (Service::*accept)(grpc::ServerContext*, Request*,
                                               grpc::ServerAsyncResponseWriter<Response>*,
                                               grpc::CompletionQueue*, grpc::ServerCompletionQueue*,
                                               void*)) {
  (new DescribeCall<Service, Request, Response>(site, service, accept))->Await();
}

}  // namespace

void AwaitDescribeCalls(CallSite& site) {
  using Inference = Transport::Inference;
  Inference& inference = site.transport.inference;
  AwaitDescribeCall(site, inference, &Inference::RequestServerLive);
  AwaitDescribeCall(site, inference, &Inference::RequestServerReady);
  AwaitDescribeCall(site, inference, &Inference::RequestModelReady);
  AwaitDescribeCall(site, inference, &Inference::RequestServerMetadata);
  AwaitDescribeCall(site, inference, &Inference::RequestModelMetadata);
  AwaitDescribeCall(site, site.transport.control, &control::Control::AsyncService::RequestStatus);
}

}  // namespace laneway

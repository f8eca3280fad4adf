#include "server/rpc/calls.h"

namespace laneway {
namespace {

// Calls posted ahead, so that a burst finds one waiting.
constexpr int kInferCallsAwaited = 16;

// One ModelInfer. It lives until gRPC has reported both that its answer has gone and that the call
// is over, which come in either order and on any poller.
class InferCall final : public Inference {
 public:
  static void Await(CallSite& site) {
    auto* call = new InferCall(site);
    grpc::ServerCompletionQueue* queue = site.transport.queue.get();
    call->context_.AsyncNotifyWhenDone(call->over_.tag());
    site.transport.inference.RequestModelInfer(&call->context_, &call->wire_, &call->writer_, queue,
                                               queue, call->arrived_.tag());
  }

 private:
  class Event final : public CallEvent {
   public:
    Event(InferCall& call, void (InferCall::*step)(bool)) : call_(call), step_(step) {}
    void Proceed(bool ok) override { (call_.*step_)(ok); }
    CallEvent* tag() { return this; }

   private:
    InferCall& call_;
    void (InferCall::*step_)(bool);
  };

  explicit InferCall(CallSite& site) : Inference(site, false), live_(site), site_(site) {}

  void OnArrived(bool ok) {
    if (!ok) {
      delete this;  // The server is shutting down; a call that never began has no other event.
      return;
    }
    CallSite& site = site_;  // Once begun, this call may be gone at any moment.
    const LiveCall until_replaced(site);
    received = Clock::now();
    deadline = DeadlineOf(context_, received);
    Begin(TakePayload(site, context_, wire_, false));
    Await(site);
  }

  void OnOver(bool /*ok*/) {
    if (context_.IsCancelled()) site_.Cancel(*this);
    Unreference(true);
  }

  void Unreference(bool /*ok*/) {
    if (--events_left_ == 0) delete this;
  }

  [[nodiscard]] bool HasHeader(const std::string& name, const std::string& value) const override {
    return CarriesHeader(context_, name, value);
  }

  void Answer(std::string wire) override {
    writer_.Finish(ReplyBuffer(site_, context_, std::move(wire), false), grpc::Status::OK,
                   answered_.tag());
  }

  void Refuse(const absl::Status& status, std::optional<Duration> retry_after) override {
    if (retry_after) AskToRetryAfter(context_, *retry_after);
    writer_.FinishWithError(GrpcStatus(status), answered_.tag());
  }

  LiveCall live_;
  CallSite& site_;
  grpc::ServerContext context_;
  grpc::ByteBuffer wire_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  Event arrived_{*this, &InferCall::OnArrived};
  Event over_{*this, &InferCall::OnOver};
  Event answered_{*this, &InferCall::Unreference};
  std::atomic<int> events_left_ = 2;
};

}  // namespace

void AwaitInferCalls(CallSite& site) {
  for (int i = 0; i < kInferCallsAwaited; ++i) InferCall::Await(site);
}

}  // namespace laneway

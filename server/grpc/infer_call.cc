#include "server/grpc/calls.h"
#include "server/grpc/reply.h"

namespace laneway {
namespace {

// Calls posted ahead, so that a burst finds one waiting.
constexpr int kInferCallsAwaited = 16;

// One ModelInfer. It lives until gRPC has reported both that its answer has gone and that the call
// is over, which come in either order and on any poller.
class InferCall final : public GrpcSink {
 public:
  static void Await(CallEnvironment& environment) {
    auto* call = new InferCall(environment);
    grpc::ServerCompletionQueue* queue = environment.transport.queue.get();
    call->context_.AsyncNotifyWhenDone(call->over_.tag());
    environment.transport.inference.RequestModelInfer(&call->context_, &call->wire_, &call->writer_,
                                                      queue, queue, call->arrived_.tag());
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

  explicit InferCall(CallEnvironment& environment)
      : live_(environment.live_calls), environment_(environment) {}

  void OnArrived(bool ok) {
    if (!ok) {
      delete this;  // The server is shutting down; a call that never began has no other event.
      return;
    }
    CallEnvironment& environment =
        environment_;  // Once begun, this call may be gone at any moment.
    const LiveCount until_replaced(environment.live_calls);
    Submit(environment, TakePayload(environment, context_, wire_));
    Await(environment);
  }

  void OnDone(bool /*ok*/) {
    if (context_.IsCancelled()) environment_.service.Cancel(*this);
    Unreference(true);
  }

  void Unreference(bool /*ok*/) {
    if (--events_left_ == 0) delete this;
  }

  [[nodiscard]] const grpc::ServerContext& context() const override { return context_; }

  [[nodiscard]] bool TakesParts() const override { return false; }

  void Write(const ReplyPart& part) override {
    writer_.Finish(ReplyBuffer(environment_, context_, EncodeReply(part, id(), /*streamed=*/false)),
                   grpc::Status::OK, answered_.tag());
  }

  void Fail(const absl::Status& status, std::optional<Duration> retry_after) override {
    if (retry_after) AskToRetryAfter(context_, *retry_after);
    writer_.FinishWithError(GrpcStatus(status), answered_.tag());
  }

  LiveCount live_;
  CallEnvironment& environment_;
  grpc::ServerContext context_;
  grpc::ByteBuffer wire_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  Event arrived_{*this, &InferCall::OnArrived};
  Event over_{*this, &InferCall::OnDone};
  Event answered_{*this, &InferCall::Unreference};
  std::atomic<int> events_left_ = 2;
};

}  // namespace

void AwaitInferCalls(CallEnvironment& environment) {
  for (int i = 0; i < kInferCallsAwaited; ++i) InferCall::Await(environment);
}

}  // namespace laneway

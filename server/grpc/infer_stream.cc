#include <absl/container/flat_hash_map.h>

#include "server/grpc/reply.h"
#include "server/grpc/reply_order.h"
#include "server/service/unsent_parts.h"

namespace laneway {
namespace {

// ModelStreamInfer. Each message goes its own way, as a ModelInfer would. One with an id is
// answered when it ends. Those without are answered in their order, which is all that tells them
// apart.
class InferStream final : public StreamHandler {
 public:
  // Asking for a header here also has gRPC build its table of them, before threads share it.
  explicit InferStream(StreamCall& call)
      : call_(call),
        errors_end_it_(CarriesHeader(call.context(), "triton_grpc_error", "true")),
        order_(call) {}

  [[nodiscard]] std::uint64_t window() const override {
    return call_.environment().limits.stream_messages;
  }

  void OnMessage(Payload payload) override {
    const auto message = std::make_shared<StreamedInference>(*this);
    {
      const MutexLock lock(mutex_);
      if (over_) message->MarkCancelled();
      unanswered_.emplace(message.get(), message);
    }
    message->Submit(call_.environment(), std::move(payload));
  }

  void OnDone() override {
    Unanswered messages;
    {
      const MutexLock lock(mutex_);
      over_ = true;
      messages = unanswered_;
    }
    // All are marked first, so that none takes the slot that another leaves.
    for (const auto& entry : messages) entry.second->MarkCancelled();
    for (const auto& entry : messages) call_.environment().service.Cancel(*entry.second);
  }

  void OnTick() override { call_.FinishIfDraining(); }

 private:
  class StreamedInference final : public GrpcSink,
                                  public std::enable_shared_from_this<StreamedInference> {
   public:
    explicit StreamedInference(InferStream& stream)
        : stream_(stream), call_(stream.call_.shared_from_this()), number_(stream.order_.Add()) {}

   private:
    [[nodiscard]] const grpc::ServerContext& context() const override { return call_->context(); }
    void OnId() override { stream_.order_.Exempt(number_); }

    [[nodiscard]] bool TakesParts() const override { return true; }
    [[nodiscard]] bool WaitsForEarlierReply() const override {
      return stream_.order_.IsBehindAnother(number_);
    }

    void Write(const ReplyPart& part) override {
      std::string wire = part.silent ? "" : EncodeReply(part, id(), /*streamed=*/true);
      if (part.final) {
        const auto self = stream_.Take(*this);
        stream_.order_.Send(number_, {std::move(wire)});
        return;
      }
      const std::size_t bytes = wire.size();
      unsent_.Add(bytes);
      const auto sent = [weak = weak_from_this(), bytes] {
        if (const auto self = weak.lock()) {
          self->unsent_.Remove(bytes, self->call_->environment().service);
        }
      };
      stream_.order_.Send(number_, {std::move(wire), /*last=*/false, sent});
    }

    void Fail(const absl::Status& status, std::optional<Duration> retry_after) override {
      const auto self = stream_.Take(*this);
      if (stream_.errors_end_it_) {
        call_->Finish(status, retry_after);
      } else {
        stream_.order_.Send(number_, {EncodeStreamError(id(), status)});
      }
    }

    InferStream& stream_;
    const std::shared_ptr<StreamCall> call_;  // Which owns `stream_`.
    const std::uint64_t number_;
    UnsentParts unsent_{*this};
  };

  using Unanswered = absl::flat_hash_map<const Sink*, std::shared_ptr<StreamedInference>>;

  std::shared_ptr<StreamedInference> Take(const Sink& message) {
    const MutexLock lock(mutex_);
    return std::move(unanswered_.extract(&message).mapped());
  }

  StreamCall& call_;
  const bool errors_end_it_;
  ReplyOrder order_;
  Mutex mutex_;
  Unanswered unanswered_ ABSL_GUARDED_BY(mutex_);
  bool over_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

std::unique_ptr<StreamHandler> NewInferStream(StreamCall& call) {
  return std::make_unique<InferStream>(call);
}

}  // namespace laneway

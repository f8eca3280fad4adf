#include <absl/container/flat_hash_map.h>

#include <vector>

#include "server/rpc/reply.h"
#include "server/rpc/stream_call.h"

namespace laneway {
namespace {

// ModelStreamInfer. Each message goes its own way, as a ModelInfer would, and is answered when it
// ends.
class InferStream final : public Conversation {
 public:
  // Asking for a header here also has gRPC build its table of them, before threads share it.
  explicit InferStream(StreamCall& call)
      : call_(call), errors_end_it_(CarriesHeader(call.context(), "triton_grpc_error", "true")) {}

  [[nodiscard]] std::uint64_t window() const override {
    return call_.site().limits.stream_messages;
  }

  void OnMessage(Payload payload) override {
    const auto message = std::make_shared<Streamed>(*this);
    {
      const std::lock_guard lock(mutex_);
      message->cancelled = over_;
      unanswered_.emplace(message.get(), message);
    }
    message->Start(std::move(payload));
  }

  void OnOver() override {
    std::unique_lock lock(mutex_);
    over_ = true;
    const auto messages = unanswered_;
    lock.unlock();
    // All are marked first, so that none takes the slot that another leaves.
    for (const auto& entry : messages) entry.second->cancelled = true;
    for (const auto& entry : messages) call_.site().Cancel(*entry.second);
  }

  void OnTick() override { call_.FinishIfDraining(); }

 private:
  class Streamed final : public Inference {
   public:
    explicit Streamed(InferStream& stream)
        : Inference(stream.call_.site(), true),
          stream_(stream),
          call_(stream.call_.shared_from_this()) {}

    void Start(Payload payload) {
      received = Clock::now();
      deadline = DeadlineOf(call_->context(), received);
      Begin(std::move(payload));
    }

   private:
    [[nodiscard]] bool HasHeader(const std::string& name, const std::string& value) const override {
      return CarriesHeader(call_->context(), name, value);
    }

    void Answer(std::string wire) override {
      const auto self = stream_.Take(*this);
      call_->Reply(std::move(wire));
    }

    void Refuse(const absl::Status& status, std::optional<Duration> retry_after) override {
      const auto self = stream_.Take(*this);
      if (stream_.errors_end_it_) {
        call_->Finish(status, retry_after);
      } else {
        call_->Reply(EncodeStreamError(request_id(), status));
      }
    }

    InferStream& stream_;
    const std::shared_ptr<StreamCall> call_;  // Which owns `stream_`.
  };

  std::shared_ptr<Streamed> Take(const Streamed& message) {
    const std::lock_guard lock(mutex_);
    return std::move(unanswered_.extract(&message).mapped());
  }

  StreamCall& call_;
  const bool errors_end_it_;
  std::mutex mutex_;  // Guards the rest.
  absl::flat_hash_map<const Streamed*, std::shared_ptr<Streamed>> unanswered_;
  bool over_ = false;
};

}  // namespace

std::unique_ptr<Conversation> NewInferStream(StreamCall& call) {
  return std::make_unique<InferStream>(call);
}

}  // namespace laneway

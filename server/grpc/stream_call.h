// A call of any method but ModelInfer: messages in, messages out, and a status.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "server/grpc/calls.h"

namespace laneway {

// What a method does with one call, which owns it. These may run at once, on different threads.
class StreamHandler {
 public:
  virtual ~StreamHandler() = default;

  // The most messages that are read and whose replies have not gone.
  [[nodiscard]] virtual std::uint64_t window() const { return 1; }
  virtual void OnMessage(Payload message) = 0;
  // The call has ended, by either side's will. Anything sent from now on is dropped.
  virtual void OnDone() {}
  // Comes ten times a second, and once more as the server stops.
  virtual void OnTick() {}
};

// Reads while the handler's window has room and fewer than connections.stream_bytes of replies
// wait, so a client that does not read is soon made to stop writing. When the client has closed its
// side and has every reply, the call ends with OK.
//
// Any thread that holds a shared_ptr to it may call anything. Nothing blocks.
class StreamCall final : public std::enable_shared_from_this<StreamCall> {
 public:
  explicit StreamCall(CallEnvironment& environment)
      : live_(environment.live_calls), environment_(environment) {}
  static void Await(CallEnvironment& environment);

  // Answers one message, which makes room for another.
  void Reply(std::string wire) { Send(std::move(wire), true); }
  // `sent` is called once the transport has taken it, with no lock held, unless the call ends
  // first.
  void Push(std::string wire, std::function<void()> sent = nullptr) {
    Send(std::move(wire), false, std::move(sent));
  }
  // Ends one message with nothing more to send.
  void ReplyWithNothing();
  // Ends the call after what has been sent so far. Only the first of these counts.
  void Finish(absl::Status status, std::optional<Duration> retry_after = std::nullopt);
  // Once the server drains, ends the call as soon as every message has its reply.
  void FinishIfDraining();
  void Tick() { handler_->OnTick(); }

  // Of replies that the handler keeps back. They count against connections.stream_bytes.
  std::atomic<std::uint64_t>& held_bytes() { return held_bytes_; }
  [[nodiscard]] CallEnvironment& environment() const { return environment_; }
  [[nodiscard]] const grpc::GenericServerContext& context() const { return context_; }

 private:
  // Keeps the call alive from tag() until its step has run.
  class Event final : public CallEvent {
   public:
    Event(StreamCall& call, void (StreamCall::*step)(bool)) : call_(call), step_(step) {}
    void Proceed(bool ok) override { ((*std::exchange(held_, nullptr)).*step_)(ok); }
    CallEvent* tag() {
      held_ = call_.shared_from_this();
      return this;
    }
    void Abandon() { held_.reset(); }

   private:
    StreamCall& call_;
    void (StreamCall::*step_)(bool);
    std::shared_ptr<StreamCall> held_;
  };

  struct Outgoing {
    grpc::ByteBuffer wire;
    std::size_t bytes = 0;
    bool answers = false;
    std::function<void()> sent;
  };

  struct Ending {
    absl::Status status;
    std::optional<Duration> retry_after;
  };

  struct Operations {
    bool read = false;
    const Outgoing* write = nullptr;
    grpc::WriteOptions options;
    std::optional<Ending> ending;
  };

  void OnArrived(bool ok);
  void OnRead(bool ok);
  void OnWritten(bool ok);
  void OnDone(bool ok);
  void OnFinished(bool /*ok*/) {}
  void Send(std::string wire, bool answers, std::function<void()> sent = nullptr);
  // Makes a change under the lock, and then starts the operations that are due. Every change of
  // state comes here.
  template <typename Change>
  void Update(Change change) ABSL_LOCKS_EXCLUDED(mutex_);
  Operations NextOperations() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  LiveCount live_;
  CallEnvironment& environment_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer incoming_;
  std::atomic<std::uint64_t> held_bytes_ = 0;
  Event arrived_{*this, &StreamCall::OnArrived};
  Event read_{*this, &StreamCall::OnRead};
  Event written_{*this, &StreamCall::OnWritten};
  Event over_{*this, &StreamCall::OnDone};
  Event finished_{*this, &StreamCall::OnFinished};

  // Set once, under the lock, before the first read.
  std::unique_ptr<StreamHandler> handler_;

  Mutex mutex_;
  std::deque<Outgoing> outbox_
      ABSL_GUARDED_BY(mutex_);  // While `writing_`, the first is on its way.
  std::uint64_t outbox_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t unanswered_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Ending> ending_ ABSL_GUARDED_BY(mutex_);
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool all_read_ ABSL_GUARDED_BY(mutex_) = false;
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;  // No operation may start.
};

// By the call's method. UNIMPLEMENTED for one that Laneway does not serve.
absl::StatusOr<std::unique_ptr<StreamHandler>> HandlerFor(StreamCall& call);

// The handlers that have files of their own.
std::unique_ptr<StreamHandler> NewInferStream(StreamCall& call);
std::unique_ptr<StreamHandler> NewHealthWatch(StreamCall& call);

}  // namespace laneway

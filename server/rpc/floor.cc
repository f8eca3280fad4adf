#include "server/rpc/floor.h"

#include <optional>

#include "core/status.h"
#include "server/rpc/pollers.h"
#include "server/rpc/request.h"
#include "server/rpc/transport.h"

namespace laneway {
namespace {

class EchoFloor final : public Floor, private EventSource {
 public:
  EchoFloor(const ServerState& state, std::unique_ptr<Transport> transport)
      : state_(state),
        catalog_(state.catalog()),
        channel_(state.workers.front().channel),
        transport_(std::move(transport)) {
    for (int i = 0; i < 16; ++i) Await();
    pollers_.emplace(static_cast<EventSource&>(*this), state.polling ? 1 : 0);
  }
  EchoFloor(const EchoFloor&) = delete;
  EchoFloor& operator=(const EchoFloor&) = delete;

  ~EchoFloor() override {
    transport_->server->Shutdown(std::chrono::system_clock::now());
    while (live_calls_ != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    transport_->queue->Shutdown();
    pollers_.reset();
  }

  [[nodiscard]] const Address& address() const override { return transport_->address; }

 private:
  struct Call final : CallEvent {
    explicit Call(EchoFloor& owner) : floor(owner) {}

    void Proceed(bool ok) override {
      if (!ok || std::exchange(answered, true)) {
        std::atomic<int>& live_calls = floor.live_calls_;
        delete this;
        --live_calls;
        return;
      }
      writer.Finish(wire, GrpcStatus(floor.Run(wire)), static_cast<CallEvent*>(this));
      floor.Await();
    }

    EchoFloor& floor;
    grpc::ServerContext context;
    grpc::ByteBuffer wire;
    grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer{&context};
    bool answered = false;
  };

  void Await() {
    ++live_calls_;
    auto* call = new Call(*this);
    grpc::ServerCompletionQueue* queue = transport_->queue.get();
    transport_->inference.RequestModelInfer(&call->context, &call->wire, &call->writer, queue,
                                            queue, static_cast<CallEvent*>(call));
  }

  absl::Status Learn(const grpc::ByteBuffer& wire) {
    LANEWAY_ASSIGN_OR_RETURN(const WireRequest first, ParseRequest(PayloadOf(wire).bytes));
    LANEWAY_ASSIGN_OR_RETURN(
        ValidRequest valid,
        ValidateRequest(first, catalog_->report.models[0], channel_.slot_bytes(), Regions(0)));
    if (valid.bytes > channel_.slot_bytes()) {
      return absl::ResourceExhaustedError("the message is over max_message");
    }
    learned_ = std::move(valid);
    return absl::OkStatus();
  }

  absl::Status Run(const grpc::ByteBuffer& wire) {
    last_traffic_ = Clock::now();
    if (!catalog_->loaded) return absl::OkStatus();
    if (!learned_) LANEWAY_RETURN_IF_ERROR(Learn(wire));
    LaneMailbox& mailbox = channel_.mailbox(0);
    Doorbell& bell = channel_.header().bell;
    WriteBatch(channel_.slot(0, 0), 0, std::array{&std::as_const(learned_->inputs)});
    bell.Switch(!state_.polling);
    mailbox.submitted.Push(0);
    mailbox.bell.Ring();
    constexpr Duration kLimit = std::chrono::seconds(10);
    for (std::uint32_t ticket = bell.Ticket(); !mailbox.completed.Pop(cursor_);
         ticket = bell.Ticket()) {
      if (Clock::now() - last_traffic_ > kLimit)
        return absl::UnavailableError("the worker is lost");
      if (!state_.polling) bell.Wait(ticket, kLimit);
    }
    return {mailbox.results[0].code, "the model failed"};
  }

  bool Step(bool wait) override {
    return transport_->Step(wait) != grpc::CompletionQueue::SHUTDOWN;
  }
  void SetPolled(bool /*polled*/) override {}
  [[nodiscard]] TimePoint last_traffic() const override { return last_traffic_; }

  const ServerState& state_;
  const std::shared_ptr<const Catalog> catalog_;
  const Channel& channel_;
  std::unique_ptr<Transport> transport_;
  std::atomic<int> live_calls_ = 0;
  // The rest belongs to the one poller.
  std::optional<ValidRequest> learned_;
  std::uint32_t cursor_ = 0;
  TimePoint last_traffic_;
  std::optional<Pollers> pollers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Floor>> Floor::Start(const ServerState& state) {
  LANEWAY_ASSIGN_OR_RETURN(std::unique_ptr<Transport> transport, Transport::Listen(state.config));
  return std::make_unique<EchoFloor>(state, std::move(transport));
}

}  // namespace laneway

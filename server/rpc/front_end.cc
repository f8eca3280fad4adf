#include "server/rpc/front_end.h"

#include "core/status.h"
#include "server/rpc/keeper.h"
#include "server/rpc/pollers.h"
#include "server/rpc/socket_watch.h"
#include "server/rpc/stream_call.h"

namespace laneway {
namespace {

// How long clients have to read their last answers.
constexpr std::chrono::seconds kLastReadLimit(1);
// A message is three events. After this many with no gap, the poller is the bottleneck, and it
// works in rounds of that length, which make for larger batches and fewer sends.
constexpr std::uint64_t kRound = 32;
// Even a full socket gives a few polls with no event, so a gap is this many.
constexpr int kEmptyPollsInAGap = 4;

class GrpcFrontEnd final : public FrontEnd, private EventSource {
 public:
  GrpcFrontEnd(ServerState& state, Dispatcher& dispatcher, MemoryGauge allocated,
               std::unique_ptr<Transport> transport)
      : connections_(state, transport->address.port, [this] { keeper_.Hurry(); }),
        transport_(std::move(transport)),
        site_{{state, dispatcher}, *transport_, connections_} {
    AwaitInferCalls(site_);
    StreamCall::Await(site_);
    keeper_.Start([this, allocated, at_rest = allocated()] {
      // Queues are read on both sides of the allocator, since messages move meanwhile.
      const std::uint64_t queued_before = QueuedBytes();
      const std::uint64_t total = allocated();
      const std::uint64_t others = at_rest + std::max(queued_before, QueuedBytes());
      connections_.Review(total - std::min(total, others), Clock::now());
      site_.open_calls.Tick();
    });
    pollers_.emplace(static_cast<EventSource&>(*this),
                     state.polling ? Pollers::CountFor(UsableCores()) : 0);
  }
  GrpcFrontEnd(const GrpcFrontEnd&) = delete;
  GrpcFrontEnd& operator=(const GrpcFrontEnd&) = delete;

  ~GrpcFrontEnd() override {
    keeper_.Stop();
    site_.stopping = true;
    site_.open_calls.Tick();
    transport_->server->Shutdown(std::chrono::system_clock::now() + kLastReadLimit);
    while (site_.live_calls != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    transport_->queue->Shutdown();
    pollers_.reset();
  }

  [[nodiscard]] const Address& address() const override { return transport_->address; }
  [[nodiscard]] TimePoint last_traffic() const override {
    return site_.last_traffic.load(std::memory_order_relaxed);
  }

 private:
  [[nodiscard]] std::uint64_t QueuedBytes() const {
    std::uint64_t bytes = 0;
    for (const LaneMetrics& lane : site_.state.metrics.lanes) bytes += lane.queue_bytes;
    for (const Intake& intake : site_.intakes) bytes += intake.bytes();
    return bytes;
  }

  bool Step(bool wait) override {
    thread_local std::uint64_t unbroken = 0;
    thread_local int empty_polls = 0;
    if (!wait && (unbroken < kRound || unbroken % kRound == 0)) {
      HoldWrites();
      site_.dispatcher.Poll(Clock::now());
      ReleaseWrites();
    }
    const grpc::CompletionQueue::NextStatus status = transport_->Step(wait);
    const bool got = !wait && status == grpc::CompletionQueue::GOT_EVENT;
    empty_polls = got ? 0 : std::min(empty_polls + 1, kEmptyPollsInAGap);
    unbroken = empty_polls == kEmptyPollsInAGap ? 0 : unbroken + (got ? 1 : 0);
    return status != grpc::CompletionQueue::SHUTDOWN;
  }

  void SetPolled(bool polled) override { site_.dispatcher.SetPolled(polled); }

  Keeper keeper_;
  Connections connections_;
  std::unique_ptr<Transport> transport_;
  CallSite site_;
  std::optional<Pollers> pollers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FrontEnd>> FrontEnd::Start(ServerState& state,
                                                          Dispatcher& dispatcher,
                                                          MemoryGauge allocated) {
  LANEWAY_ASSIGN_OR_RETURN(std::unique_ptr<Transport> transport, Transport::Listen(state.config));
  return std::make_unique<GrpcFrontEnd>(state, dispatcher, allocated, std::move(transport));
}

}  // namespace laneway

#include "server/rpc/front_end.h"

#include <future>

#include "core/status.h"
#include "server/rpc/keeper.h"
#include "server/rpc/pollers.h"
#include "server/rpc/socket_watch.h"
#include "server/rpc/stream_call.h"

namespace laneway {
namespace {

// How long clients have to read their last answers.
constexpr std::chrono::seconds kLastReadLimit(1);
constexpr Duration kTick = std::chrono::milliseconds(100);
// A message is three events. After this many with no gap, the poller is the bottleneck, and it
// works in rounds of that length, which make for larger batches and fewer sends.
constexpr std::uint64_t kRound = 32;
// Even a full socket gives a few polls with no event, so a gap is this many.
constexpr int kEmptyPollsInAGap = 4;

// The most that was noted in the last half second to a second.
class RecentPeak {
 public:
  void Note(std::uint64_t value, TimePoint now) {
    if (now >= turn_at_) {
      earlier_ = std::exchange(later_, 0);
      turn_at_ = now + std::chrono::milliseconds(500);
    }
    later_ = std::max(later_, value);
  }
  [[nodiscard]] std::uint64_t peak() const { return std::max(earlier_, later_); }

 private:
  std::uint64_t earlier_ = 0;
  std::uint64_t later_ = 0;
  TimePoint turn_at_;
};

class GrpcFrontEnd final : public FrontEnd, private EventSource {
 public:
  GrpcFrontEnd(ServerState& state, Dispatcher& dispatcher, MemoryGauge allocated,
               std::unique_ptr<Transport> transport)
      : connections_(state, transport->address.port, [this] { keeper_.Hurry(); }),
        transport_(std::move(transport)),
        site_{{state, dispatcher}, *transport_, connections_} {
    AwaitInferCalls(site_);
    StreamCall::Await(site_);
    keeper_.Start(
        [this, allocated, at_rest = allocated()] { return DoChores(allocated, at_rest); });
    pollers_.emplace(static_cast<EventSource&>(*this),
                     state.polling ? Pollers::CountFor(UsableCores()) : 0);
  }
  GrpcFrontEnd(const GrpcFrontEnd&) = delete;
  GrpcFrontEnd& operator=(const GrpcFrontEnd&) = delete;

  ~GrpcFrontEnd() override {
    keeper_.Stop();
    site_.stopping = true;
    site_.open_calls.Tick();
    const std::future<void> shut = std::async(std::launch::async, [this] {
      transport_->server->Shutdown(std::chrono::system_clock::now() + kLastReadLimit);
    });
    // Whatever its deadline, gRPC waits for a write to a client that has stopped reading.
    while (shut.wait_for(kLastReadLimit + kTick) != std::future_status::ready) {
      connections_.CutOffAll();
    }
    while (site_.live_calls != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    transport_->queue->Shutdown();
    pollers_.reset();
  }

  [[nodiscard]] const Address& address() const override { return transport_->address; }
  [[nodiscard]] TimePoint last_traffic() const override {
    return site_.last_traffic.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool sending() const override { return AnyReplyIsUnsent(); }

 private:
  Duration DoChores(MemoryGauge allocated, std::uint64_t at_rest) {
    const TimePoint now = Clock::now();
    // Queues are read on both sides of the allocator, since messages move meanwhile.
    queued_.Note(site_.QueuedMemory(), now);
    const std::uint64_t total = allocated();
    queued_.Note(site_.QueuedMemory(), now);
    const std::uint64_t others = at_rest + queued_.peak();
    connections_.Review(total - std::min(total, others), now);
    if (now >= next_tick_) {
      next_tick_ = now + kTick;
      for (Intake& intake : site_.intakes) intake.Expire(now);
      site_.open_calls.Tick();
    }
    return UnderPressure() ? kTick / 10 : next_tick_ - now;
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

  // The keeper's. A whole queue may be cancelled at once, and its memory goes only afterwards.
  RecentPeak queued_;
  TimePoint next_tick_;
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

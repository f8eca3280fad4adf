#include "server/grpc/front_end.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <future>

#include "core/base/cores.h"
#include "core/base/status.h"
#include "server/grpc/keep_warm.h"
#include "server/grpc/pollers.h"
#include "server/grpc/reply_cork.h"
#include "server/grpc/stream_call.h"
#include "server/grpc/transfer_hook.h"

namespace laneway {
namespace {

// How long clients have to read their last answers.
constexpr std::chrono::milliseconds kLastReadLimit(1000);
// A message is three events. After this many with no gap, the poller is the bottleneck, and it
// works in rounds of that length, which make for larger batches and fewer sends.
constexpr std::uint64_t kRound = 32;
// Even a full socket gives a few polls with no event, so a gap is this many.
constexpr int kEmptyPollsInAGap = 4;

class PolledFrontEnd final : public GrpcFrontEnd, private EventSource {
 public:
  PolledFrontEnd(const Wiring& wiring, std::unique_ptr<Transport> transport)
      : transport_(std::move(transport)),
        calls_{wiring.service, wiring.server,      wiring.requests,
               *transport_,    wiring.connections, wiring.monitor} {
    AwaitInferCalls(calls_);
    StreamCall::Await(calls_);
    const bool polling = wiring.server.config.polling == true;
    pollers_.emplace(static_cast<EventSource&>(*this),
                     polling ? Pollers::CountFor(UsableCores()) : 0);
    CheckTransferHook();
    if (polling) keep_warm_.emplace(calls_);
    accepting_ = transport_->listener.Accept([this](Fd accepted) {
      if (calls_.connections.Admit(accepted, Protocol::kGrpc) != nullptr)
        transport_->Serve(std::move(accepted));
    });
  }
  PolledFrontEnd(const PolledFrontEnd&) = delete;
  PolledFrontEnd& operator=(const PolledFrontEnd&) = delete;

  ~PolledFrontEnd() override {
    accepting_ = {};
    keep_warm_.reset();
    calls_.stopping = true;
    calls_.open_calls.Tick();
    const std::future<void> shut = std::async(std::launch::async, [this] {
      transport_->server->Shutdown(std::chrono::system_clock::now() + kLastReadLimit);
    });
    // Whatever its deadline, gRPC waits for a write to a client that has stopped reading.
    while (shut.wait_for(kLastReadLimit * 11 / 10) != std::future_status::ready) {
      calls_.connections.CutOffGrpc();
    }
    LiveCount::AwaitZero(calls_.live_calls);
    transport_->queue->Shutdown();
    pollers_.reset();
  }

  [[nodiscard]] const Address& address() const override { return transport_->listener.address(); }
  [[nodiscard]] bool sending() const override { return AnyReplyIsUnsent(); }
  void Tick() override { calls_.open_calls.Tick(); }

 private:
  // Gives gRPC a connection that ends at once, and sees whether a poller reads it through the hook.
  void CheckTransferHook() const {
    auto sockets = SocketPair();
    if (sockets.ok()) {
      transport_->Serve(std::move(sockets->first));
      shutdown(sockets->second.get(), SHUT_WR);
    }
    const TimePoint deadline = Clock::now() + std::chrono::seconds(2);
    while (!TransferHook::HasFired() && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    if (TransferHook::HasFired()) return;
    spdlog::warn(
        "this build of gRPC does not read its sockets on Laneway's pollers, so the server cannot "
        "keep large messages from holding up small ones on their way in and out");
  }

  bool Step(bool wait) override {
    thread_local std::uint64_t unbroken = 0;
    thread_local int empty_polls = 0;
    if (!wait && (unbroken < kRound || unbroken % kRound == 0)) {
      const ReplyCork cork;
      calls_.service.Poll(Clock::now());
    }
    const grpc::CompletionQueue::NextStatus status = transport_->Step(wait);
    const bool got = !wait && status == grpc::CompletionQueue::GOT_EVENT;
    empty_polls = got ? 0 : std::min(empty_polls + 1, kEmptyPollsInAGap);
    unbroken = empty_polls == kEmptyPollsInAGap ? 0 : unbroken + (got ? 1 : 0);
    return status != grpc::CompletionQueue::SHUTDOWN;
  }

  void SetPolled(bool polled) override { calls_.service.SetPolled(this, polled); }
  [[nodiscard]] bool ExpectsTraffic() const override {
    return calls_.service.traffic().Polls(Clock::now());
  }
  void OnSlowWork() override {
    ReplyCork::Release();
    calls_.monitor.NoteLargeTransfer();
  }

  std::unique_ptr<Transport> transport_;
  CallEnvironment calls_;
  std::optional<Pollers> pollers_;
  std::optional<KeepWarm> keep_warm_;
  std::jthread accepting_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcFrontEnd>> GrpcFrontEnd::Start(const Wiring& wiring) {
  LANEWAY_ASSIGN_OR_RETURN(auto transport, Transport::Listen(wiring.server.config));
  return std::make_unique<PolledFrontEnd>(wiring, std::move(transport));
}

}  // namespace laneway

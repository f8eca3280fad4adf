#include <algorithm>

#include "core/status.h"
#include "server/rpc/calls.h"
#include "server/rpc/reply.h"
#include "server/rpc/request.h"
#include "server/rpc/socket_watch.h"
#include "server/schedule/classifier.h"

namespace laneway {
namespace {

// Calls posted ahead, so that a burst finds one waiting.
constexpr int kInferCallsAwaited = 16;

TimePoint DeadlineOf(const grpc::ServerContext& context, TimePoint now) {
  const auto deadline = context.deadline();
  if (deadline == std::chrono::system_clock::time_point::max()) return TimePoint::max();
  return now +
         std::min<Duration>(deadline - std::chrono::system_clock::now(), std::chrono::years(1));
}

grpc::ByteBuffer AdoptBytes(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  return {&slice, 1};
}

// One ModelInfer. It lives until gRPC has reported both that its answer has gone and that the call
// is over, which come in either order and on any poller.
class InferCall final : public Message {
 public:
  static void Await(CallSite& site) {
    auto* call = new InferCall(site);
    grpc::ServerCompletionQueue* queue = site.transport.queue.get();
    call->context_.AsyncNotifyWhenDone(call->over_.tag());
    site.transport.inference.RequestModelInfer(&call->context_, &call->wire_, &call->writer_, queue,
                                               queue, call->arrived_.tag());
  }

  void Succeed(const Tensors& outputs, const BatchTimes& times) override {
    const Config& config = catalog->config;
    const Duration queued = std::max(times.started - received, Duration::zero());
    const grpc::ByteBuffer reply =
        AdoptBytes(EncodeReply({.model = config.models[model].spec.name,
                                .version = config.models[model].version,
                                .id = id_,
                                .lane = config.lanes[lane].name,
                                .queued = queued,
                                .compute = times.compute,
                                .specs = catalog->report.models[model].outputs,
                                .outputs = outputs,
                                .chosen = valid_.outputs}));
    const TimePoint now = Clock::now();
    RouteMetrics& metrics = RouteIn(lane);
    metrics.total.Record((now - received).count());
    metrics.queued.Record(queued.count());
    metrics.compute.Record(times.compute.count());
    metrics.outcomes.Count(Outcome::kOk);
    site_.last_traffic.store(now, std::memory_order_relaxed);
    DropInputs();
    writer_.Finish(reply, grpc::Status::OK, answered_.tag());
  }

  void Fail(Outcome outcome, const absl::Status& status) override {
    (routed_ ? RouteIn(lane).outcomes : site_.state.metrics.unrouted).Count(outcome);
    DropInputs();
    writer_.FinishWithError(GrpcStatus(status), answered_.tag());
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

  explicit InferCall(CallSite& site) : live_(site), site_(site) {}

  [[nodiscard]] RouteMetrics& RouteIn(std::size_t which) const {
    return (*catalog->entries[model].metrics)[which];
  }

  void OnArrived(bool ok) {
    if (!ok) {
      delete this;  // The server is shutting down; a call that never began has no other event.
      return;
    }
    CallSite& site = site_;  // Once submitted, this call may be gone at any moment.
    const LiveCall until_replaced(site);
    received = Clock::now();
    catalog = site.state.catalog();
    deadline = DeadlineOf(context_, received);
    site.last_traffic.store(received, std::memory_order_relaxed);
    const bool large = wire_.Length() > kLargestInlineCopy;
    if (large) WarnOfSlowWork();  // It comes in a thousand pieces.
    received_bytes_ = CordOf(wire_);
    wire_.Clear();
    if (!large) {
      Submit();
    } else {
      SubmitLater();
    }
    Await(site);
  }

  void OnOver(bool /*ok*/) {
    if (context_.IsCancelled()) site_.dispatcher.Cancel(*this);
    Unreference(true);
  }

  void Unreference(bool /*ok*/) {
    if (--events_left_ == 0) delete this;
  }

  // Hands a large request to the lane that it seems bound for; only its priority can differ.
  void SubmitLater() {
    const Config& config = catalog->config;
    const absl::StatusOr<std::size_t> named =
        FindModel(*catalog, PeekModelName(received_bytes_), "");
    lane = config.lanes.size() - 1;
    if (named.ok()) RouteUnread(*named);
    const absl::Status posted =
        site_.intakes[lane].Post(received_bytes_.size(), config.lanes[lane], [this] { Submit(); });
    if (!posted.ok()) Fail(Outcome::kQueueFull, posted);
  }

  void Submit() {
    if (cancelled && routed_) {
      FailAbandoned(*this, Clock::now());
    } else if (const absl::Status status = Read(); !status.ok()) {
      Fail(OutcomeOf(status), status);
    } else {
      site_.dispatcher.Submit(*this);
    }
  }

  std::optional<std::size_t> LaneAsked(std::uint64_t bytes) {
    const auto has_header = [this](const std::string& name, const std::string& value) {
      const auto [first, last] = context_.client_metadata().equal_range(name);
      return std::any_of(first, last, [&](const auto& each) { return each.second == value; });
    };
    routed_ = true;
    return Classify(catalog->config, {model, bytes, valid_.priority}, has_header);
  }

  // For a request that is not known to be valid. A refusal is counted there.
  void RouteUnread(std::size_t named) {
    model = named;
    lane = LaneAsked(received_bytes_.size()).value_or(catalog->config.models[model].lane);
  }

  void RouteValid(std::size_t named) {
    model = named;
    const std::uint64_t bytes = TotalBytes(inputs);
    const std::optional<std::size_t> asked = LaneAsked(bytes);
    ServerState& state = site_.state;
    if (asked && !catalog->config.lanes[*asked].max_cost) {
      lane = *asked;
    } else {
      const Route route = state.steering.Lock()->costs().Place(model, bytes, asked);
      lane = route.lane;
      // The controller may already go by a later catalog, and a later worker's models.
      if (catalog->entries[model].setup.ReachOf(lane) == Reach::kNever) {
        lane = asked.value_or(catalog->config.models[model].lane);
      }
      if (route.moved_from) ++RouteIn(*route.moved_from).moved_down;
    }
  }

  absl::StatusOr<ValidRequest> Validate(const WireRequest& request, std::size_t named) const {
    if (site_.state.draining) return absl::UnavailableError("the server is shutting down");
    LANEWAY_RETURN_IF_ERROR(CheckInService(*catalog, named));
    return ValidateRequest(request, catalog->report.models[named]);
  }

  // Keeps the id and the tensors only, since queue.bytes counts nothing else of a request.
  absl::Status Read() {
    const Config& config = catalog->config;
    LANEWAY_ASSIGN_OR_RETURN(const WireRequest request, ParseRequest(received_bytes_));
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t named, FindModel(*catalog, request.head.model_name(),
                                                                request.head.model_version()));
    absl::StatusOr<ValidRequest> valid = Validate(request, named);
    if (!valid.ok()) {
      RouteUnread(named);
      return valid.status();
    }
    received_bytes_.Clear();
    valid_ = *std::move(valid);
    id_ = request.head.id();
    inputs = std::move(valid_.inputs);
    RouteValid(named);
    queue_timeout =
        std::min(config.lanes[lane].queue.timeout, valid_.timeout.value_or(Duration::max()));
    return absl::OkStatus();
  }

  // A client may be slow to read its answer, and no queue's bound counts these any longer.
  void DropInputs() {
    inputs.clear();
    catalog.reset();
    received_bytes_.Clear();
  }

  LiveCall live_;
  CallSite& site_;
  grpc::ServerContext context_;
  grpc::ByteBuffer wire_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  absl::Cord received_bytes_;  // What was in `wire_`, until it is parsed.
  std::string id_;
  ValidRequest valid_;
  bool routed_ = false;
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

#include "server/service/inference.h"

#include <algorithm>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/service/classification.h"
#include "server/service/named_sizes.h"
#include "server/service/parameters.h"
#include "server/service/pipeline_run.h"
#include "server/service/service.h"

namespace laneway {

void Inference::Begin(Service& service, Request request) {
  service_ = &service;
  request.decode ? DecodeLater(std::move(request)) : ValidateAndSubmit(std::move(request));
}

// Hands a large request to the lane that it seems bound for; only its cost can move it.
void Inference::DecodeLater(Request head) {
  lane = catalog->config.lanes.size() - 1;
  if (const auto named = FindModel(*catalog, head.model, head.version); named.ok()) {
    model = *named;
    const LaneChoice choice = LaneAsked(head.encoded_bytes, head.priority);
    lane = choice.lane.value_or(config().lane);
    if (choice.priority && entry().state == ModelState::kReady) {
      const std::shared_ptr<const Policy> policy = service_->control_.policy();
      lane = policy->costs[model]->Choose(catalog->config, head.encoded_bytes, choice).lane;
    }
  }
  SetQueueTimeout(head.timeout);
  RunOnDecodeThread(head.encoded_bytes,
                    [this, decode = std::move(head.decode)] { ValidateAndSubmit(decode()); });
}

void Inference::RunOnDecodeThread(std::uint64_t bytes, std::function<void()> step) {
  const absl::Status posted = service_->decode_queues_[lane].Post(
      *this, bytes, catalog->config.lanes[lane], std::move(step));
  if (posted.ok()) return;
  if (routed_ && catalog->loaded) service_->control_.RecordRefusal(lane);
  Fail(Outcome::kQueueFull, posted);
}

void Inference::ValidateAndSubmit(Request request) {
  if (const absl::Status status = ValidateAndRoute(std::move(request)); !status.ok()) {
    Fail(OutcomeOf(status), status);
  } else if (valid_.shared_bytes > kMaxInlineCopy) {
    RunOnDecodeThread(valid_.bytes, [this] { FetchAndSubmit(); });
  } else {
    FetchAndSubmit();
  }
}

// Keeps the tensors only, since queue.bytes counts nothing else of a request.
absl::Status Inference::ValidateAndRoute(Request request) {
  LANEWAY_RETURN_IF_ERROR(request.malformed);
  LANEWAY_ASSIGN_OR_RETURN(model, FindModel(*catalog, request.model, request.version));
  const absl::Status status = [&]() -> absl::Status {
    if (service_->draining() && !request.from_model) {
      return absl::UnavailableError("the server is shutting down");
    }
    LANEWAY_RETURN_IF_ERROR(CheckInService(*catalog, model));
    LANEWAY_ASSIGN_OR_RETURN(valid_, ValidateRequest(request, report(), catalog->config.max_message,
                                                     service_->regions_));
    if (has_batch_dimension()) LANEWAY_RETURN_IF_ERROR(CheckRowsAgree(valid_.inputs, report()));
    LANEWAY_RETURN_IF_ERROR(CheckStreaming());
    wants_end_ = request.wants_end;
    admitted = request.from_model;
    waiting_pid = request.waiting_pid;
    if (config().spec.triton || entry().pipeline) id_as_json = IdAsJson(sink_.RequestId());
    slow_to_answer = !valid_.classes.empty();
    if (!request.parameters.empty()) {
      LANEWAY_ASSIGN_OR_RETURN(parameters, ParametersFor(request, report()));
      ignored_parameters_ = ReportIgnoredParameters(request, report());
    }
    return CheckNamedSizes(config().spec, valid_.inputs);
  }();
  // A refusal is counted in the lane that the request seems bound for.
  const LaneChoice choice =
      LaneAsked(status.ok() ? valid_.bytes : request.encoded_bytes, request.priority);
  lane = choice.lane.value_or(config().lane);
  const bool by_cost = !choice.lane || choice.priority || catalog->config.lanes[lane].max_cost;
  if (status.ok() && by_cost) RouteByCost(choice);
  SetQueueTimeout(request.timeout);
  return status;
}

absl::Status Inference::CheckStreaming() const {
  if (!report().streams) return absl::OkStatus();
  if (!sink_.TakesParts()) {
    return absl::InvalidArgumentError(
        Cat("model ", config().spec.name,
            " streams its replies, as a decoupled model: call it with ModelStreamInfer, or "
            "over HTTP with generate_stream"));
  }
  if (valid_.shared_outputs.empty()) return absl::OkStatus();
  return absl::UnimplementedError("the parts of a streamed reply cannot go to shared memory");
}

void Inference::FetchAndSubmit() {
  if (const absl::Status status = FetchSharedInputs(valid_, report()); !status.ok()) {
    Fail(OutcomeOf(status), status);
    return;
  }
  if (model_queue_ != nullptr && !EnterModelQueue()) return;
  inputs = std::move(valid_.inputs);
  in_lane_ = true;
  // Heavy work that is bound by the host needs the cores more than a later lane needs a poller.
  if (lane == 0) service_->traffic_.NoteArrival(received);
  service_->control_.BeginMessage(lane, received);
  if (!entry().pipeline) {
    service_->dispatcher_.Submit(*this);
    return;
  }
  // It is set before the run reads `cancelled`, and a canceller does the reverse.
  const auto begun = run_ = std::make_shared<PipelineRun>(*this, service_->dispatcher_,
                                                          service_->control_, service_->pipelines_);
  has_run_ = true;
  begun->Advance();
}

// Fails the message if there is no room.
bool Inference::EnterModelQueue() {
  if (model_queue_->max_unanswered == 0) return true;
  in_model_queue_ = true;
  if (++model_queue_->unanswered <= model_queue_->max_unanswered) return true;
  service_->control_.RecordRefusal(lane);
  Fail(Outcome::kQueueFull,
       absl::UnavailableError(
           Cat("model ", config().spec.name, ": the queue is full, by its max_queue_size")));
  return false;
}

LaneChoice Inference::LaneAsked(std::uint64_t bytes, std::uint64_t priority) {
  routed_ = true;
  // The priority of a model's call is its caller's lane, and not one of the levels of its own.
  if (const auto& own = config().repository; own && !admitted) {
    model_queue_ = own->QueueFor(priority);
    priority = own->LanePriority(priority, catalog->config.lanes.size());
  }
  return Classify(catalog->config, {model, bytes, priority},
                  [this](const std::string& name, const std::string& value) {
                    return sink_.HasHeader(name, value);
                  });
}

void Inference::RouteByCost(LaneChoice choice) {
  routed_by_cost = true;
  const Route route = service_->control_.Place(catalog->config, model, valid_.bytes, choice);
  if (entry().setup.ReachOf(route.lane) != Reach::kNever) lane = route.lane;
  if (route.moved_from) ++(*entry().metrics)[*route.moved_from].moved_down;
}

void Inference::SetQueueTimeout(std::optional<Duration> asked) {
  queue_timeout =
      std::min(catalog->config.lanes[lane].queue.timeout, asked.value_or(Duration::max()));
  if (model_queue_ != nullptr && model_queue_->timeout) {
    queue_timeout = std::min(queue_timeout, *model_queue_->timeout);
  }
}

// Those that go to shared memory leave no bytes for the reply.
absl::Status Inference::WriteSharedOutputs(Tensors& outputs) const {
  for (const SharedTensor& shared : valid_.shared_outputs) {
    const absl::Status status = shared.part.Write(std::exchange(outputs[shared.index].data, {}));
    if (!status.ok()) {
      return WithContext(status, "output " + Quote(report().outputs[shared.index].name));
    }
  }
  return absl::OkStatus();
}

bool Inference::WaitsForEarlierReply() const { return sink_.WaitsForEarlierReply(); }

absl::Status Inference::WritePart(const Tensors& outputs, const BatchTimes& times) {
  LANEWAY_RETURN_IF_ERROR(CheckNamedSizes(config().spec, inputs, outputs));
  std::optional<ClassifiedOutputs> classes;
  if (!valid_.classes.empty()) {
    LANEWAY_RETURN_IF_ERROR(ClassifyOutputs(*this, valid_.classes, outputs, classes.emplace()));
  }
  const TimePoint now = Clock::now();
  if (parts_) {
    metrics().between_parts.Record((now - last_part_).count());
    parts_->compute += times.compute;
  } else {
    metrics().first_part.Record((now - received).count());
    parts_ = times;
  }
  last_part_ = now;
  // A client that reads slowly is no stall of the lane's.
  if (std::exchange(in_lane_, false)) service_->control_.EndMessage(lane);
  service_->traffic_.NoteActivity(now);
  sink_.Write({.model = config().spec.name,
               .version = config().version,
               .lane = catalog->config.lanes[lane].name,
               .queued = std::max(parts_->started - received, Duration::zero()),
               .compute = times.compute,
               .specs = classes ? classes->specs : report().outputs,
               .outputs = classes ? classes->outputs : outputs,
               .chosen = valid_.outputs,
               .ignored_parameters = ignored_parameters_,
               .final = false});
  return absl::OkStatus();
}

void Inference::Succeed(const Tensors& outputs, const BatchTimes& last) {
  const BatchTimes times =
      parts_ ? BatchTimes{parts_->started, parts_->compute + last.compute} : last;
  absl::Status status = CheckNamedSizes(config().spec, inputs, outputs);
  std::optional<Tensors> unshared;
  if (status.ok() && !valid_.shared_outputs.empty()) {
    status = WriteSharedOutputs(unshared.emplace(outputs));
  }
  const Tensors& plain = unshared ? *unshared : outputs;
  std::optional<ClassifiedOutputs> classes;
  if (status.ok() && !valid_.classes.empty()) {
    status = ClassifyOutputs(*this, valid_.classes, plain, classes.emplace());
  }
  if (!status.ok()) {
    Fail(OutcomeOf(status), status);
    return;
  }
  const Duration queued = std::max(times.started - received, Duration::zero());
  CountSuccess(queued, times.compute);
  // The reply refers to these three, and this object may be gone before Write returns.
  const std::shared_ptr<const Catalog> held = catalog;
  const auto chosen = std::move(valid_.outputs);
  const std::string ignored = std::move(ignored_parameters_);
  const ReplyPart part{.model = config().spec.name,
                       .version = config().version,
                       .lane = held->config.lanes[lane].name,
                       .queued = queued,
                       .compute = times.compute,
                       .specs = classes ? classes->specs : report().outputs,
                       .outputs = classes ? classes->outputs : plain,
                       .chosen = chosen,
                       .ignored_parameters = ignored,
                       .silent = report().streams && !wants_end_ &&
                                 std::ranges::all_of(outputs, &TensorData::absent)};
  DropRequest();
  sink_.Write(part);
}

void Inference::CountSuccess(Duration queued, Duration compute) const {
  const TimePoint now = Clock::now();
  RouteMetrics& route = metrics();
  route.total.Record((now - received).count());
  route.queued.Record(queued.count());
  route.compute.Record(compute.count());
  route.outcomes.Count(Outcome::kOk);
  entry().statistics->CountSuccess(report().rows_independent ? rows() : 1, now - received, queued,
                                   compute, now);
  service_->traffic_.NoteActivity(now);
}

void Inference::Fail(Outcome outcome, const absl::Status& status) {
  if (routed_) {
    metrics().outcomes.Count(outcome);
    entry().statistics->CountFailure(Clock::now() - received);
    CountAgainstTarget(outcome);
  } else {
    service_->metrics_.unrouted.Count(outcome);
  }
  std::optional<Duration> retry_after;
  if (absl::IsUnavailable(status) && !parts_) retry_after = RetryAfter(outcome);
  DropRequest();
  sink_.Fail(status, retry_after);
}

// A failure counts as a late message, unless it is the client's own doing.
void Inference::CountAgainstTarget(Outcome outcome) const {
  const bool offered =
      entry().state == ModelState::kReady || entry().state == ModelState::kOutOfService;
  if (!offered || !catalog->loaded || service_->draining()) return;
  Duration patience = Duration::max();
  switch (outcome) {
    case Outcome::kInvalid:
    case Outcome::kNotFound:
    case Outcome::kTooLarge:
    case Outcome::kCancelled:
    case Outcome::kQueueFull:  // The queue that refused it has counted it.
      return;
    case Outcome::kDeadline:
    case Outcome::kQueueTimeout:
    case Outcome::kWouldBeLate:
      patience = deadline - received;
      // A queue timeout below the lane's is the one that the client sent.
      if (queue_timeout < catalog->config.lanes[lane].queue.timeout) {
        patience = std::min(patience, queue_timeout);
      }
      break;
    default:
      break;
  }
  service_->control_.RecordFailure(lane, patience);
}

Duration Inference::RetryAfter(Outcome outcome) const {
  using std::chrono::milliseconds;
  Duration wait = milliseconds(10);
  if (outcome == Outcome::kUnavailable) {
    // A model or a worker is loading; but a server that is stopping should be left at once.
    if (!service_->draining()) wait = milliseconds(250);
  } else if (routed_) {
    // A busy lane has room again when a message ends.
    wait = std::clamp<Duration>(entry().statistics->MeanCompute(), wait, milliseconds(1000));
  }
  // Clients add no jitter to a wait that they are given, and would all come back together.
  constexpr int kSteps = 997;
  return wait + (wait * (received.time_since_epoch().count() % kSteps) / kSteps);
}

// A client may be slow to read its answer. No queue's bound counts these any longer, and the
// catalog would keep an unloaded model on the device.
void Inference::DropRequest() {
  if (std::exchange(in_lane_, false)) service_->control_.EndMessage(lane);
  if (std::exchange(in_model_queue_, false)) --model_queue_->unanswered;
  inputs.clear();
  valid_ = {};
  catalog.reset();
}

}  // namespace laneway

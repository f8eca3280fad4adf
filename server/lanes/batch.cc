#include "server/lanes/batch.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

std::int64_t TotalRows(const Messages& messages) {
  std::int64_t rows = 0;
  for (const Message* message : messages) rows += message->rows();
  return rows;
}

// BatchRequest::parameters has the format.
std::string DescribeRequests(const Messages& messages) {
  const std::string& parameters = messages.front()->parameters;
  std::string text = '[' + (parameters.empty() ? "{}" : parameters);
  for (const Message* message : messages) {
    const std::int64_t rows = messages.size() > 1 ? message->rows() : 0;
    text += ",[" + std::to_string(rows) + ',' + message->id_as_json + ']';
  }
  return text + ']';
}

// Calls `change` with each reshape, and the index of its tensor.
void ForEachReshape(const std::vector<Reshape>& reshapes, const std::vector<TensorSpec>& specs,
                    auto change) {
  for (const Reshape& reshape : reshapes) {
    const auto found = std::ranges::find(specs, reshape.tensor, &TensorSpec::name);
    if (found != specs.end()) change(reshape, static_cast<std::size_t>(found - specs.begin()));
  }
}

// The worker's outputs are checked in the model's shapes, and given in the clients'.
absl::StatusOr<Tensors> ReadReshapedOutputs(const Slot& slot, const Message& message) {
  const ModelReport& model = message.report();
  const std::vector<Reshape>& reshapes = message.config().spec.output_reshapes;
  if (reshapes.empty()) return ReadOutputs(slot, model.outputs, model.any_output_shapes);
  std::vector<TensorSpec> declared = model.outputs;
  ForEachReshape(reshapes, model.outputs, [&](const Reshape& reshape, std::size_t i) {
    declared[i].shape = reshape.ForModel(declared[i].shape);
  });
  LANEWAY_ASSIGN_OR_RETURN(Tensors outputs, ReadOutputs(slot, declared, model.any_output_shapes));
  ForEachReshape(reshapes, model.outputs, [&](const Reshape& reshape, std::size_t i) {
    if (outputs[i].absent || !ShapeMatches(declared[i].shape, outputs[i].shape)) return;
    outputs[i].shape = reshape.ForClient(outputs[i].shape);
  });
  return outputs;
}

}  // namespace

void Batch::Fill() const {
  absl::InlinedVector<const Inputs*, 8> inputs;
  for (const Message* message : messages) inputs.push_back(&message->inputs);
  BatchRequest& request = memory().request;
  request.setting = plan.batch;
  request.step = step;
  request.generation = first().id;
  if (step != Step::kBegin) return;
  WriteBatch(memory(), first().model, inputs);
  request.parameter_bytes = first().parameters.copy(request.parameters.data(), kMaxParameterBytes);
  const ModelSpec& spec = first().config().spec;
  ForEachReshape(spec.input_reshapes, first().report().inputs,
                 [&](const Reshape& reshape, std::size_t i) {
                   if (first().inputs[i].absent) return;
                   Shape shape = first().inputs[i].shape;
                   if (messages.size() > 1) shape[0] = TotalRows(messages);
                   request.inputs.at(i).SetShape(reshape.ForModel(shape));
                 });
  if (!spec.triton) return;
  request.parameter_bytes =
      DescribeRequests(messages).copy(request.parameters.data(), kMaxParameterBytes);
}

std::uint64_t Batch::AnswerBytes() const {
  const TensorPlace& last = memory().result.outputs.at(first().report().outputs.size() - 1);
  // Letting go of a large request is slow too, and the last slice answers for the whole.
  const std::uint64_t bytes = std::max(last.offset + last.bytes, TotalBytes(first().inputs));
  std::uint64_t held = 0;
  for (const Message* message : messages) {
    held += (message->whole != nullptr ? message->whole : message)->pipeline_bytes;
  }
  const Message* whole = first().whole;
  const std::int64_t parts = whole != nullptr ? (whole->rows() / first().rows()) + 1 : 1;
  constexpr std::uint64_t kSlowAnswerFactor = 64;
  const bool slow = std::ranges::any_of(messages, &Message::slow_to_answer);
  return std::max(bytes * static_cast<std::uint64_t>(parts), held) * (slow ? kSlowAnswerFactor : 1);
}

absl::StatusOr<Tensors> Batch::ReadOutputs() const {
  const ModelReport& model = first().report();
  LANEWAY_ASSIGN_OR_RETURN(Tensors outputs, ReadReshapedOutputs(memory(), first()));
  const bool alone = messages.size() == 1 && first().whole == nullptr;
  if (!model.rows_independent || (alone && model.any_output_shapes)) return outputs;
  const std::int64_t rows = TotalRows(messages);
  for (const TensorData& output : outputs) {
    const std::int64_t given = output.shape.empty() ? 0 : output.shape[0];
    if (!output.shape.empty() && given == rows) continue;
    return absl::InternalError(
        Cat("the handler declares its rows independent, but gave ", given, " rows for ", rows));
  }
  return outputs;
}

BatchDone Batch::Measure(TimePoint now) const {
  const BatchResult& result = memory().result;
  const auto possible = [&](Duration time) {
    return std::clamp<Duration>(time, {}, now.time_since_epoch());
  };
  const DeviceTimes times = result.times;
  BatchDone done{
      .model = first().model,
      .started = std::clamp(result.started, dispatched, now),
      .finished = std::clamp(result.finished, dispatched, now),
      .times = {possible(times.compute), possible(times.paused), possible(times.longest_stretch),
                possible(times.moving), times.cut_operators},
      .graph_alone = possible(result.graph_alone),
      .disturbed_until = worker->channel.header().disturbances.Until(now)};
  for (const Message* message : messages) done.bytes += TotalBytes(message->inputs);
  done.whole_bytes = first().whole != nullptr ? TotalBytes(first().whole->inputs) : done.bytes;
  return done;
}

void Batch::RecordMetrics(const BatchDone& done, bool failed) const {
  const CatalogEntry& entry = first().entry();
  RouteMetrics& metrics = first().metrics();
  entry.statistics->executions.fetch_add(1, std::memory_order_relaxed);
  metrics.busy_ns.fetch_add(done.times.compute.count(), std::memory_order_relaxed);
  metrics.paused_ns.fetch_add(done.times.paused.count(), std::memory_order_relaxed);
  metrics.cut_operators.fetch_add(done.times.cut_operators, std::memory_order_relaxed);
  if (memory().result.own_process_uses_gpu != 0) entry.live->own_process_uses_gpu = true;
  if (done.graph_alone != Duration::zero()) ++metrics.graph_batches;
  metrics.batch_messages.Record(std::ssize(messages));
  if (failed) return;
  const GraphCacheCounts counts = memory().result.graph_cache;
  GraphCacheStatus& status = entry.live->graph_caches.at(first().lane);
  status.captured = counts.captured;
  if (status.failed.exchange(counts.failed) != 0 || counts.failed == 0) return;
  spdlog::warn("model {} runs a shape eagerly, since its capture failed: {}",
               NameWithVersion(first().config()), ReadError(memory()));
}

void Batch::WritePart(const absl::StatusOr<Tensors>& outputs, const BatchDone& done) const {
  Message& message = *messages.front();
  message.generating = true;
  if (message.cancelled || (outputs.ok() && HasNoPartYet())) return;
  message.gave_part = true;
  message.stop_cause = outputs.ok()
                           ? message.WritePart(*outputs, {done.started, done.times.compute})
                           : WithContext(outputs.status(), "model " + message.config().spec.name);
}

void Batch::Answer(const absl::StatusOr<Tensors>& outputs, const BatchDone& done) const {
  const BatchTimes times{done.started,
                         std::max(done.times.compute - done.times.moving, Duration::zero())};
  const bool joined = messages.size() > 1;
  if (joined && !outputs.ok()) {
    spdlog::warn("a batch of model {} failed: {}", NameWithVersion(first().config()),
                 Cat(outputs.status().message()));
  }
  std::int64_t row = 0;
  for (Message* message : messages) {
    const std::int64_t rows = joined ? message->rows() : 0;
    if (message->cancelled) {
      FailAbandoned(*message, Clock::now());
    } else if (step == Step::kStop) {
      message->Fail(OutcomeOf(message->stop_cause), absl::Status(message->stop_cause));
    } else if (!outputs.ok() && joined) {
      // The cause may quote another message.
      message->Fail(Outcome::kFailed,
                    absl::AbortedError(Cat("model ", message->config().spec.name,
                                           " has `rerun: off`, and the batch that this message had "
                                           "joined failed; the log has the cause")));
    } else if (!outputs.ok()) {
      message->Fail(OutcomeOf(outputs.status()),
                    WithContext(outputs.status(), "model " + message->config().spec.name));
    } else {
      message->Succeed(joined ? SliceRows(*outputs, row, rows) : *outputs, times);
    }
    row += rows;
  }
}

}  // namespace laneway

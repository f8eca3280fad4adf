#include "server/service/service.h"

#include "server/service/pipeline_run.h"

namespace laneway {

void Service::Submit(Request request, Sink& sink, TimePoint received, TimePoint deadline) {
  traffic_.NoteActivity(received);
  Inference& inference = sink.inference_;
  inference.catalog = catalogs_.Get();
  inference.received = received;
  inference.deadline = deadline;
  inference.Begin(*this, std::move(request));
}

void Service::Cancel(Sink& sink) {
  dispatcher_.Cancel(sink.inference_);
  if (sink.inference_.id != 0) return;
  if (const std::shared_ptr<PipelineRun> run = sink.inference_.run()) {
    run->Advance();
    return;
  }
  for (DecodeQueue& queue : decode_queues_) queue.Cancel(sink.inference_);
}

void Service::Resume(const Sink& sink) {
  const std::shared_ptr<PipelineRun> run = sink.inference_.run();
  run ? run->Advance() : dispatcher_.Resume(sink.inference_);
}

void Service::SetPolled(const void* front_end, bool polled) {
  const MutexLock lock(polling_mutex_);
  if (polled) {
    polling_.insert(front_end);
  } else {
    polling_.erase(front_end);
  }
  dispatcher_.SetPolled(!polling_.empty());
}

void Service::Expire(TimePoint now) {
  for (DecodeQueue& queue : decode_queues_) queue.Expire(now);
}

std::uint64_t Service::QueuedMemory() const {
  // Beside its tensors, a message keeps its call, and the slack in its connection's buffers.
  const auto taken = [](std::uint64_t messages, std::uint64_t bytes) {
    return (messages * (std::uint64_t{20} << 10U)) + bytes + (bytes / 4);
  };
  std::uint64_t sum = 0;
  for (const LaneMetrics& lane : metrics_.lanes)
    sum += taken(lane.queue_messages, lane.queue_bytes);
  for (const DecodeQueue& queue : decode_queues_) sum += taken(queue.messages(), queue.bytes());
  return sum;
}

}  // namespace laneway

// One request's way through the service: validation, the choice of a lane, and its outcome.
#pragma once

#include "server/lanes/message.h"
#include "server/models/classifier.h"
#include "server/service/validation.h"

namespace laneway {

class PipelineRun;
class Service;
class Sink;

// It is part of its sink, so a request needs no allocation or reference count of its own.
class Inference final : public Message {
 public:
  explicit Inference(Sink& sink) : sink_(sink) {}

  void Begin(Service& service, Request request);
  void Succeed(const Tensors& outputs, const BatchTimes& last) override;
  void Fail(Outcome outcome, const absl::Status& status) override;
  absl::Status WritePart(const Tensors& outputs, const BatchTimes& times) override;
  [[nodiscard]] bool WaitsForEarlierReply() const override;

  // Null unless its model is a pipeline that has begun. Any thread may ask.
  [[nodiscard]] std::shared_ptr<PipelineRun> run() const { return has_run_ ? run_ : nullptr; }

 private:
  void DecodeLater(Request head);
  void RunOnDecodeThread(std::uint64_t bytes, std::function<void()> step);
  void ValidateAndSubmit(Request request);
  absl::Status ValidateAndRoute(Request request);
  void FetchAndSubmit();
  bool EnterModelQueue();
  [[nodiscard]] absl::Status CheckStreaming() const;
  LaneChoice LaneAsked(std::uint64_t bytes, std::uint64_t priority);
  void RouteByCost(LaneChoice choice);
  void SetQueueTimeout(std::optional<Duration> asked);
  [[nodiscard]] absl::Status WriteSharedOutputs(Tensors& outputs) const;
  void CountSuccess(Duration queued, Duration compute) const;
  void CountAgainstTarget(Outcome outcome) const;
  [[nodiscard]] Duration RetryAfter(Outcome outcome) const;
  void DropRequest();

  Sink& sink_;
  Service* service_ = nullptr;
  ValidRequest valid_;
  std::string ignored_parameters_;
  const ModelQueue* model_queue_ = nullptr;  // Its model's own limits, if there are any.
  bool in_model_queue_ = false;
  bool wants_end_ = false;
  // Of the parts so far: when the first began and their compute time, and when the last was
  // written.
  std::optional<BatchTimes> parts_;
  TimePoint last_part_;
  std::shared_ptr<PipelineRun> run_;  // It does not change once `has_run_` is set.
  std::atomic<bool> has_run_ = false;
  bool routed_ = false;   // Whether `model` and `lane` are set.
  bool in_lane_ = false;  // Whether the controller counts it among its lane's messages.
};

}  // namespace laneway

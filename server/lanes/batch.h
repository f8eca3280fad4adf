// The messages that run together in one slot.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <memory>

#include "server/control/controller.h"
#include "server/lanes/message.h"
#include "server/workers/worker_instance.h"

namespace laneway {

using Messages = absl::InlinedVector<Message*, 8>;

// It belongs to one thread at a time: the one that fills the slot, then the worker link, and then
// the one that answers from the slot. None of its calls takes a lock.
struct Batch {
  [[nodiscard]] const Message& first() const { return *messages.front(); }
  [[nodiscard]] Slot memory() const {
    return worker->channel.slot(first().lane, slot % kSlotsPerContext);
  }

  // Copies the messages' inputs into the slot.
  void Fill() const;

  // The rest is for when the worker has completed it.

  // About how many bytes it takes to answer it.
  [[nodiscard]] std::uint64_t AnswerBytes() const;
  // The handler's error, or views of the slot.
  [[nodiscard]] absl::StatusOr<Tensors> ReadOutputs() const;
  // Whether its outputs are one part of a generation, which the worker still holds.
  [[nodiscard]] bool HasMore() const {
    return first().report().streams && step != Step::kStop && memory().result.more != 0;
  }
  // Whether such a generation had no part ready in this step.
  [[nodiscard]] bool HasNoPartYet() const { return memory().result.more == kNoPartYet; }
  // The worker's times, held to what is possible. `received` is left empty.
  [[nodiscard]] BatchDone Measure(TimePoint now) const;
  void RecordMetrics(const BatchDone& done, bool failed) const;
  // Gives each message its rows of the outputs, or their error. The messages are gone afterwards.
  void Answer(const absl::StatusOr<Tensors>& outputs, const BatchDone& done) const;
  // Gives its message a part, or notes why its generation must stop.
  void WritePart(const absl::StatusOr<Tensors>& outputs, const BatchDone& done) const;

  std::shared_ptr<WorkerInstance> worker;
  std::uint32_t slot = 0;  // The scheduler's number for it.
  Messages messages;
  Step step = Step::kBegin;
  Plan plan;
  TimePoint dispatched;
};

}  // namespace laneway

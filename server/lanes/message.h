// A valid message on its way through a lane.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/base/clock.h"
#include "core/ipc/batch.h"
#include "server/control/policy.h"
#include "server/lanes/ticket.h"
#include "server/models/catalog.h"

namespace laneway {

// Up to this size a polling thread copies or parses a message itself, which is quicker than waking
// another. Above it, the work would hold up the messages behind.
inline constexpr std::uint64_t kMaxInlineCopy = std::uint64_t{1} << 20U;

struct BatchTimes {
  TimePoint started;
  Duration compute{};
};

// Once submitted it gets exactly one of Succeed and Fail, on any thread and with no lock held. It
// must stay alive until then, and is not touched after.
class Message {
 public:
  virtual ~Message() = default;

  // `outputs` are valid during the call only.
  virtual void Succeed(const Tensors& outputs, const BatchTimes& times) = 0;
  virtual void Fail(Outcome outcome, const absl::Status& status) = 0;
  // A model that streams gives any number of these first, and then succeeds with no outputs. An
  // error stops its generation.
  virtual absl::Status WritePart(const Tensors& /*outputs*/, const BatchTimes& /*times*/) {
    return absl::InternalError("this message takes no parts");
  }

  // Whether its parts are kept back until an earlier message has ended, and not by its client.
  [[nodiscard]] virtual bool WaitsForEarlierReply() const { return false; }

  [[nodiscard]] bool unwanted() const {
    return cancelled || (whole != nullptr && whole->cancelled);
  }

  [[nodiscard]] const ModelConfig& config() const { return catalog->config.models[model]; }
  [[nodiscard]] const ModelReport& report() const { return catalog->report.models[model]; }
  [[nodiscard]] const CatalogEntry& entry() const { return catalog->entries[model]; }
  [[nodiscard]] RouteMetrics& metrics() const { return (*entry().metrics)[lane]; }
  // Whether its model is from a Triton repository, and has a max_batch_size.
  [[nodiscard]] bool has_batch_dimension() const {
    const auto& own = config().repository;
    return own && (own->max_batch_size > 0 || report().max_batch_size > 0);
  }
  // Only for a model whose rows are independent.
  [[nodiscard]] std::int64_t rows() const { return inputs[0].shape[0]; }

  // Set before it is submitted.
  std::shared_ptr<const Catalog> catalog;  // That admitted it. Let go of it with the answer.
  std::size_t model = 0;
  std::size_t lane = 0;
  bool routed_by_cost = false;
  // Whether its reply takes much more work than a copy of the outputs.
  bool slow_to_answer = false;
  Inputs inputs;
  std::string parameters;  // As JSON, if it has any and its model takes them.
  std::string id_as_json;  // Its client's, for a pipeline or a model that was written for Triton.
  TimePoint received;
  Duration queue_timeout{};
  TimePoint deadline = TimePoint::max();
  // Whether it is work for a message that has been admitted, so that no bound of the queue refuses
  // it: a later step of a pipeline, or a model's call to another.
  bool admitted = false;
  Duration head_start{};  // How long its pipeline had been under way when it was received.
  // The tensors that its pipeline holds, which its answer may go on to send or free.
  std::atomic<std::uint64_t> pipeline_bytes = 0;
  int waiting_pid = 0;  // A process of its own model that waits for it, and so cannot run it.

  // The lane's. A cancellation may come before, during or after submission.
  std::atomic<MessageId> id = 0;
  std::atomic<bool> cancelled = false;
  std::atomic<bool> paused = false;  // While its client has yet to read its parts.
  bool generating = false;           // Whether it has had a step, and is to have more.
  bool gave_part = false;
  absl::Status stop_cause;         // Why its generation is to end early, but for a cancellation.
  Plan plan;                       // Set at dispatch, in the first message of a batch.
  const Message* whole = nullptr;  // If this is a slice.
  int losses = 0;                  // The workers that were lost while it was in a slot.
  int kills = 0;                   // Those of them that SIGKILL ended.
  bool ends_message = true;        // False for all slices, and steps, but the last.
};

// The outcome of an error from validation or from a handler.
Outcome OutcomeOf(const absl::Status& status);

// Fails a message whose client has gone, or whose time is up, with the status that says which.
void FailAbandoned(Message& message, TimePoint now);

}  // namespace laneway

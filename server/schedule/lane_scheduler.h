// Decides what one lane admits, and what it runs next. State and the time go in and decisions come
// out: there is no thread, lock or clock here.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/clock.h"
#include "core/tensor.h"

namespace laneway {

// Ids rise with arrival, and so give the order of service. Those of messages that may be sliced are
// multiples of kMostSlices, since slices take the ids from their message's on.
using MessageId = std::uint64_t;
inline constexpr MessageId kMostSlices = 1024;

// What the scheduler needs to know of a message.
struct Ticket {
  MessageId id = 0;
  std::size_t model = 0;
  std::uint64_t bytes = 0;
  TimePoint expires = TimePoint::max();  // The end of its wait: its timeout, or its deadline.
  TimePoint deadline = TimePoint::max();
  // Messages of one model and one row shape may share a batch of up to max_rows rows. With a
  // max_rows of 0 the message runs alone.
  std::int64_t rows = 0;
  std::int64_t max_rows = 0;
  Shape row_shape;
  TimePoint received;
  Duration cost{};  // The least device time that it is expected to add to the lane's.
  bool slice = false;
};

struct LaneLimits {
  std::uint64_t messages = 0;  // Admitted and not yet released, like `bytes`.
  std::uint64_t bytes = 0;
  std::uint64_t slot_bytes = 0;
  std::uint32_t slots = 0;  // Of each worker. Slots are numbered worker by worker.
  std::uint32_t workers = 1;
};

struct Dispatch {
  std::uint32_t slot = 0;
  std::vector<MessageId> messages;
  std::uint64_t bytes = 0;
};

// The oldest waiting message always goes next, to the worker with the least to do. A batch is made
// only of what is already waiting, so a message waits at most for the batches of those before it.
//
// A message in a slot is beyond timeouts and cancellation. So it goes behind a running batch only
// within kLead, and the time for its own copy, of when that batch is expected to end.
class LaneScheduler {
 public:
  static constexpr Duration kLead = std::chrono::milliseconds(2);

  explicit LaneScheduler(const LaneLimits& limits)
      : limits_(limits),
        slots_(std::size_t{limits.slots} * limits.workers),
        workers_(limits.workers) {}

  // Messages already admitted stay, even beyond the new bounds.
  void Bound(std::uint64_t messages, std::uint64_t bytes) {
    limits_.messages = messages;
    limits_.bytes = bytes;
  }
  // Nothing more goes to a worker that is not open, or into a slot that is lent.
  void SetOpen(std::uint32_t worker, bool open) { workers_.at(worker).open = open; }
  void SetLent(std::uint32_t slot, bool lent) { slots_.at(slot).lent = lent; }

  // UNAVAILABLE means full for now, and RESOURCE_EXHAUSTED that the message will never fit.
  // DEADLINE_EXCEEDED means that those ahead of it are expected to take it past `expires`.
  absl::Status Admit(Ticket ticket);

  // Removes a waiting message. False if it is not waiting, as when it is in a slot.
  bool Cancel(MessageId id);

  // Removes and returns the slices of a message that still wait.
  std::vector<MessageId> CancelSlices(MessageId id);

  // Removes and returns the waiting messages whose time is up.
  std::vector<MessageId> Expire(TimePoint now);
  [[nodiscard]] TimePoint next_expiry() const;
  // Removes and returns one model's waiting messages.
  std::vector<MessageId> CancelModel(std::size_t model);

  // The message that Next would take first; null if it would take none.
  [[nodiscard]] const Ticket* Peek(TimePoint now = {}) const;
  // When it would take one, if only time passes.
  [[nodiscard]] TimePoint NextChance(TimePoint now) const;
  // Replaces that one with its slices, which never join a batch, and wait until its deadline. They
  // count as one message until the last of them is gone.
  void Slice(std::uint64_t count);

  // Takes a slot, if one is free and a message waits. Then call Release or Requeue, and then Free.
  std::optional<Dispatch> Next(TimePoint now = {});
  // The slot's messages are about to be answered, and no longer count against the limits.
  void Release(std::uint32_t slot, TimePoint now = {});
  // The slot's messages wait again, in their old places; if `alone`, never again in a batch, and
  // until their deadlines, since they have had their turn within their timeouts.
  void Requeue(std::uint32_t slot, bool alone);
  void Free(std::uint32_t slot) { slots_.at(slot).taken = false; }

  [[nodiscard]] bool taken(std::uint32_t slot) const { return slots_.at(slot).taken; }
  [[nodiscard]] std::uint64_t messages() const { return messages_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  using Waiting = std::map<MessageId, Ticket>;

  struct SlotUse {
    bool taken = false;
    bool lent = false;
    std::vector<Ticket> tickets;
  };

  struct WorkerUse {
    bool open = true;
    TimePoint began;  // Its running batch, as near as is known.
  };

  // A free slot for the first message, and when it may take it.
  struct Opening {
    std::uint32_t slot = 0;
    int batches_ahead = 0;
    TimePoint from = TimePoint::max();
  };

  [[nodiscard]] Opening OpeningAt(std::uint32_t worker, TimePoint now) const;
  [[nodiscard]] Opening BestOpening(TimePoint now) const;
  [[nodiscard]] Duration ExpectedWait(TimePoint now) const;
  void Enqueue(Ticket ticket);
  Ticket Dequeue(Waiting::iterator waiting);
  void Forget(const Ticket& ticket);

  LaneLimits limits_;
  Waiting waiting_;
  std::set<std::pair<TimePoint, MessageId>> expiries_;
  std::vector<SlotUse> slots_;
  std::vector<WorkerUse> workers_;
  std::map<MessageId, std::uint64_t> slices_left_;
  Duration cost_{};       // Of all that are admitted.
  Duration last_cost_{};  // Of the last to be.
  TimePoint progressed_;  // When the lane last began a batch, as near as is known.
  std::uint64_t messages_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace laneway

// Decides what one lane admits, and what it runs next. State and the time go in and decisions come
// out: there is no thread, lock or clock here.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/lanes/fair_queue.h"
#include "server/lanes/generations.h"

namespace laneway {

struct LaneLimits {
  std::uint64_t messages = 0;  // Admitted and not yet released, like `bytes`.
  std::uint64_t bytes = 0;
  std::uint64_t slot_bytes = 0;
  std::uint32_t slots = 0;  // Of each worker. Slots are numbered worker by worker.
  std::uint32_t workers =
      1;  // The regular ones. The standby has the next number, and models' own follow.
};

struct Dispatch {
  std::uint32_t slot = 0;
  std::vector<MessageId> messages;
  std::uint64_t bytes = 0;
  bool resumes = false;  // Whether it is a later step of a generation.
};

// Models take fair turns, and the oldest message of the model whose turn it is goes to the worker
// with the least to do. A batch is made only of what is already waiting. The standby gets messages
// only while the regular workers cannot take them.
//
// A model with workers of its own runs beside the others. On each of those, generations take turns
// with each other and with new messages, a step at a time.
//
// A suspect goes before all others, and runs with nothing else on its worker.
//
// A message in a slot can no longer time out or be cancelled. So a message takes a slot behind a
// running batch only shortly before that batch is expected to end: by kDispatchAhead, plus the time
// to copy the message.
class LaneScheduler {
 public:
  static constexpr Duration kDispatchAhead = std::chrono::milliseconds(2);

  explicit LaneScheduler(const LaneLimits& limits)
      : limits_(limits),
        slots_(std::size_t{limits.slots} * (limits.workers + 1)),
        workers_(limits.workers + 1) {
    workers_.back() = {.group = kStandby, .open = false};
  }

  // Changes the queue's limits. Messages already admitted stay, even beyond the new limits.
  void Bound(std::uint64_t messages, std::uint64_t bytes) {
    limits_.messages = messages;
    limits_.bytes = bytes;
  }
  // Nothing more goes to a worker that is not open, or into a slot that is reserved.
  void SetOpen(std::uint32_t worker, bool open) { workers_.at(worker).open = open; }
  void SetReserved(std::uint32_t slot, bool reserved) { slots_.at(slot).reserved = reserved; }
  // Returns the number of a new worker for one model, which is not yet open.
  std::uint32_t AddWorker(std::size_t model, int pid);
  // Removes and returns the generations that such a worker had between their steps.
  std::vector<MessageId> RemoveWorker(std::uint32_t worker);
  // Whether the standby is to take all that it can.
  void SetDiverted(bool diverted) { diverted_ = diverted; }
  // Whether suspects must not yet go to the regular workers.
  void SetSuspectsHeld(bool held) { suspects_held_ = held; }
  // Whether a suspect needs all the regular workers to itself.
  void SetSolo(bool solo) { solo_ = solo; }

  // Returns the waiting messages of another model that it has removed to make room. UNAVAILABLE
  // means that the queue is full for now, and RESOURCE_EXHAUSTED that the message will never fit.
  // DEADLINE_EXCEEDED means that the expected wait ends after the ticket's `expires`.
  absl::StatusOr<std::vector<MessageId>> Admit(Ticket ticket);

  // Removes a waiting message. False if it is not waiting, as when it is in a slot.
  bool Cancel(MessageId id);

  // Removes and returns the slices of a message that still wait.
  std::vector<MessageId> CancelSlices(MessageId id);

  // Removes and returns the waiting messages whose time is up.
  std::vector<MessageId> Expire(TimePoint now);
  // Resumes and returns the generations that have been paused for too long.
  std::vector<MessageId> ExpirePauses(TimePoint now);
  // The paused generation whose time is up first, or null.
  [[nodiscard]] const Ticket* LongestPaused() const { return generations_.FirstToExpire(); }
  [[nodiscard]] TimePoint next_expiry() const;

  // The message that Next would take first; null if it would take none. It may be a generation.
  [[nodiscard]] const Ticket* Peek(TimePoint now = {}) const;
  // When Next would take a message, if nothing changes but the time.
  [[nodiscard]] TimePoint NextChance(TimePoint now) const { return BestOffer(now).from; }
  // Replaces the message that Peek returned with `count` slices. Slices never join a batch, and may
  // wait until the message's deadline.
  void Slice(const Ticket& whole, std::uint64_t count) { queue_.Slice(whole, count); }

  // Takes a slot, if one is free and a message waits. Then call Release, Continue or one of the
  // Requeues, and then Free.
  std::optional<Dispatch> Next(TimePoint now = {});
  // The slot's messages are about to be answered, and no longer count against the limits.
  void Release(std::uint32_t slot, TimePoint now = {});
  // Puts the slot's messages back in their old places in the queue. With `alone` they never join a
  // batch again, and may wait until their deadlines, since they met their queue timeouts once.
  void Requeue(std::uint32_t slot, bool alone);
  // Puts them back as suspects, which wait no longer than `until`. With `standby` false they wait
  // for a regular worker.
  void RequeueSuspects(std::uint32_t slot, TimePoint until, bool standby);
  // The slot's message has given a part, and has more steps. With `paused_until` it first waits for
  // Resume.
  void Continue(std::uint32_t slot, std::optional<TimePoint> paused_until, TimePoint now);
  void Resume(MessageId id) { generations_.Resume(id, last_admitted_); }
  void Free(std::uint32_t slot) { slots_.at(slot).taken = false; }

  // The most losses of any suspect that the regular workers run, or are to run; 0 if there is none.
  [[nodiscard]] int RegularSuspicion() const { return Suspicion(kRegular); }
  [[nodiscard]] bool HasSuspects() const;
  [[nodiscard]] bool RegularWorkersIdle() const { return Idle(kRegular); }
  [[nodiscard]] bool taken(std::uint32_t slot) const { return slots_.at(slot).taken; }
  [[nodiscard]] std::uint64_t messages() const { return queue_.messages(); }
  // Whether any message is for the regular workers or the standby.
  [[nodiscard]] bool needs_shared_workers() const {
    return messages() != queue_.own_process_messages();
  }
  // Whether any is for a model's own process that uses the GPU. One that waits for its client to
  // read needs nothing yet.
  [[nodiscard]] bool needs_gpu_in_own_process() const {
    return queue_.own_process_gpu_messages() > generations_.paused();
  }
  [[nodiscard]] std::uint64_t bytes() const { return queue_.bytes(); }

 private:
  // The workers that can stand in for each other. A model's own are kOwn plus its index.
  using Group = std::size_t;
  static constexpr Group kRegular = 0;
  static constexpr Group kStandby = 1;
  static constexpr Group kOwn = 2;
  static constexpr Group kVacant = SIZE_MAX;

  struct SlotState {
    bool taken = false;
    bool reserved = false;
    std::vector<Ticket> tickets;
  };

  struct WorkerState {
    Group group = kRegular;
    bool open = true;
    int pid = 0;      // Only for a model's own.
    TimePoint began;  // When the worker's running batch began, as near as is known.
  };

  // A free slot for a message, and the earliest time that the message may take it.
  struct SlotOffer {
    const Ticket* ticket = nullptr;
    std::uint32_t slot = 0;
    int batches_ahead = 0;
    TimePoint from = TimePoint::max();
    bool resumes = false;
  };

  [[nodiscard]] Group GroupAt(std::size_t slot) const {
    return workers_[slot / limits_.slots].group;
  }
  [[nodiscard]] bool standby_open() const { return workers_[limits_.workers].open; }
  [[nodiscard]] bool Idle(Group group) const;
  [[nodiscard]] Group GroupOf(const Ticket& suspect) const;
  [[nodiscard]] int Suspicion(Group group) const;
  [[nodiscard]] std::span<const SlotState> SlotsOf(std::uint32_t worker) const {
    return std::span(slots_).subspan(std::size_t{worker} * limits_.slots, limits_.slots);
  }
  static bool HoldsSuspect(const SlotState& slot) {
    return !slot.tickets.empty() && slot.tickets.front().losses != 0;
  }
  [[nodiscard]] bool TakesOrdinary(Group group) const;
  [[nodiscard]] SlotOffer OfferFrom(std::uint32_t worker, const Ticket& ticket,
                                    TimePoint now) const;
  [[nodiscard]] SlotOffer OfferIn(Group group, const Ticket* ticket, TimePoint now) const;
  [[nodiscard]] SlotOffer BestOwnOffer(TimePoint now) const;
  [[nodiscard]] SlotOffer BestOffer(TimePoint now) const;
  [[nodiscard]] absl::Status CheckInTime(const Ticket& ticket) const;

  LaneLimits limits_;
  FairQueue queue_;
  Generations generations_;
  MessageId last_admitted_ = 0;
  std::vector<SlotState> slots_;
  std::vector<WorkerState> workers_;
  bool diverted_ = false;
  bool suspects_held_ = false;
  bool solo_ = false;
  TimePoint last_batch_start_;  // When the lane last began a batch, as near as is known.
};

}  // namespace laneway

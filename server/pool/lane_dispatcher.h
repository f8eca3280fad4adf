// Carries out one lane's schedule: moves messages into slots, and answers out of them.
// lane_dispatcher.cc has the way of a message, and lane_workers.cc the coming and going of workers.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/pool/message.h"
#include "server/pool/task_thread.h"
#include "server/schedule/blame.h"
#include "server/schedule/lane_scheduler.h"
#include "server/state.h"

namespace laneway {

// Why a worker that still runs must be ended.
struct Trouble {
  std::string cause;
  std::optional<Suspect> culprit;
};

// Any thread may call anything. Its lock is its own, and is never held for a copy or an answer, so
// a busy lane takes nothing from another. A call about a seat of another lane does nothing.
class LaneDispatcher {
 public:
  // Unless `polled`, a minder sleeps on each seat's bell until the next alarm.
  LaneDispatcher(ServerState& state, std::size_t lane, const std::atomic<bool>& polled);

  // Admits the message or fails it. Its model must be ready in its catalog.
  void Submit(Message& message);
  // Answers a message marked cancelled at once if it waits. In a slot, it is answered with it,
  // and a sliced message with the slices that are in slots.
  void Cancel(MessageId id);

  // Answers what has completed or expired. It takes no lock when there is nothing to do.
  void Poll(TimePoint now);
  [[nodiscard]] TimePoint next_alarm() const { return next_alarm_; }

  // The seat's worker is ready to take batches.
  void Resume(const WorkerSeat& seat);
  // It gets no more, and may finish those that it has.
  void Pause(const WorkerSeat& seat);
  // Its process is gone. Its batches fail with `cause`, and their models join `suspects`; waiting
  // messages keep waiting. Returns once no thread copies to or from its slots, since the next
  // worker warms up in them.
  void Suspend(const WorkerSeat& seat, const absl::Status& cause, std::vector<Suspect>& suspects);
  // Whether it has overrun a model's execution limit, or damaged its channel.
  [[nodiscard]] std::optional<Trouble> Inspect(const WorkerSeat& seat, TimePoint now);

  // Keeps batches out of one of the seat's slots, or lets them in again. True if it is empty now.
  bool Lend(const WorkerSeat& seat, std::uint32_t slot, bool lent);

  void Bound(const QueueConfig& queue);
  // Fails the model's waiting and later messages with `cause`, until a call with OK.
  void Bar(std::size_t model, const absl::Status& cause);
  // Fails every waiting message with `cause`, and all that would wait from now on.
  void Close(const absl::Status& cause);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Members = std::vector<Message*>;

  // One worker, as this lane sees it. The atomics are written under mutex_, and read without.
  struct Port {
    Port(const WorkerSeat& own, std::size_t lane, std::uint32_t position)
        : seat(own), mailbox(own.channel.mailbox(lane)), index(position) {}

    const WorkerSeat& seat;
    LaneMailbox& mailbox;
    const std::uint32_t index;
    bool open = false;
    bool damaged = false;
    bool warming = false;  // A new model's warm-up may be holding up its batches.
    TimePoint progressed;  // When its running batch began, or a little before.
    std::atomic<bool> heeded = false;
    std::atomic<std::uint32_t> cursor = 0;  // Into the `completed` ring.
  };

  struct SlotBatch {
    Members members;  // Belongs to whichever thread is filling or emptying the slot.
    // Nonzero while the worker has it. Guarded by mutex_.
    std::uint64_t serial = 0;
  };

  [[nodiscard]] Port* PortOf(const WorkerSeat& seat);
  [[nodiscard]] Slot MemoryOf(std::uint32_t slot) const;
  [[nodiscard]] Ticket TicketFor(const Message& message, MessageId id) const;
  [[nodiscard]] absl::Status Refusal(const Message& message) const;
  // Drops what has expired, and fills free slots. Every change to the schedule ends here.
  void Advance(Lock lock);
  void PlanNext(const Ticket& next, TimePoint now);
  void Fill(std::uint32_t slot);
  void Collect(Port& port, TimePoint now);
  std::optional<std::uint32_t> TakeCompleted(Port& port, TimePoint now);
  void Empty(std::uint32_t slot);
  [[nodiscard]] BatchDone Account(std::uint32_t slot) const;
  [[nodiscard]] absl::StatusOr<Tensors> ReadResult(std::uint32_t slot) const;
  void Requeue(Lock lock, std::uint32_t slot, bool alone);
  Members Release(std::uint32_t slot);
  void Free(std::uint32_t slot);
  Message* Take(MessageId id);
  void SetOpen(Port& port, bool open);
  void Publish(TimePoint now);
  void RunSoon(std::uint64_t bytes, void (LaneDispatcher::*step)(std::uint32_t),
               std::uint32_t slot);

  ServerState& state_;
  const std::size_t lane_;
  const std::atomic<bool>& polled_;
  LaneMetrics& metrics_;

  std::mutex mutex_;  // Guards the fields from here to the alarm.
  LaneScheduler scheduler_;
  absl::flat_hash_map<MessageId, Message*> admitted_;
  std::deque<Port> ports_;
  std::vector<SlotBatch> slots_;  // Port by port.
  MessageId last_id_ = 0;
  std::uint64_t last_serial_ = 0;
  bool claims_ = false;  // Whether it is counted in the claims on later lanes' gates.
  absl::flat_hash_map<std::size_t, absl::Status> barred_;
  absl::Status closed_;

  // When a message next expires, or may take a slot. Written under mutex_, and read without.
  std::atomic<TimePoint> next_alarm_ = TimePoint::max();

  TaskThread mover_;  // Copies large batches.
};

}  // namespace laneway

// Carries out one lane's schedule: moves messages into slots, and answers out of them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "server/pool/message.h"
#include "server/pool/task_thread.h"
#include "server/schedule/lane_scheduler.h"
#include "server/state.h"

namespace laneway {

// Any thread may call anything. Its lock is its own, and is never held for a copy or an answer, so
// a busy lane takes nothing from another.
class LaneDispatcher {
 public:
  LaneDispatcher(ServerState& state, std::size_t lane);

  // Admits the message or fails it. The state must have a worker's report.
  void Submit(Message& message);
  // Answers a message marked cancelled at once if it waits. In a slot, it is answered with it,
  // and a sliced message with the slices that are in slots.
  void Cancel(MessageId id);

  // Answers what has completed or expired. It takes no lock when there is nothing to do.
  void Poll(TimePoint now);
  [[nodiscard]] TimePoint next_expiry() const { return next_expiry_; }

  // A worker is ready to take batches.
  void Resume();
  // The worker's process is gone. Its batches fail with `cause`; waiting messages keep waiting.
  // Returns once no thread copies to or from a slot, since the next worker warms up in them.
  void Suspend(const absl::Status& cause);
  // Fails every waiting message with `cause`, and all that would wait from now on.
  void Close(const absl::Status& cause);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Members = std::vector<Message*>;

  struct SlotBatch {
    Members members;         // Belongs to whichever thread is filling or emptying the slot.
    bool submitted = false;  // The worker has it. Guarded by mutex_.
  };

  [[nodiscard]] Ticket TicketFor(const Message& message, MessageId id) const;
  // Drops what has expired, and fills free slots. Every change to the schedule ends here.
  void Advance(Lock lock);
  void PlanNext(const Ticket& next, TimePoint now);
  void Fill(std::uint32_t slot);
  void Empty(std::uint32_t slot);
  [[nodiscard]] BatchDone Account(std::uint32_t slot) const;
  [[nodiscard]] absl::StatusOr<Tensors> ReadResult(std::uint32_t slot) const;
  void Requeue(Lock lock, std::uint32_t slot, bool alone);
  Members Release(std::uint32_t slot);
  void Free(std::uint32_t slot);
  Message* Take(MessageId id);
  void Publish();
  void RunSoon(std::uint64_t bytes, void (LaneDispatcher::*step)(std::uint32_t),
               std::uint32_t slot);

  ServerState& state_;
  const std::size_t lane_;
  LaneMailbox& mailbox_;
  LaneMetrics& metrics_;

  std::mutex mutex_;  // Guards the fields from here to the atomics.
  LaneScheduler scheduler_;
  absl::flat_hash_map<MessageId, Message*> admitted_;
  std::array<SlotBatch, kSlotsPerLane> slots_;
  MessageId last_id_ = 0;
  bool worker_ready_ = false;
  bool claims_ = false;  // Whether it is counted in the claims on later lanes' gates.
  absl::Status closed_;

  // Written under mutex_, and read without.
  std::atomic<std::uint32_t> cursor_ = 0;  // Into the `completed` ring.
  std::atomic<TimePoint> next_expiry_ = TimePoint::max();

  TaskThread mover_;  // Copies large batches.
};

}  // namespace laneway

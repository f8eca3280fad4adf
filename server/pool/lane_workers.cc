#include <algorithm>
#include <thread>

#include "core/text.h"
#include "core/units.h"
#include "server/pool/lane_dispatcher.h"

namespace laneway {
namespace {

Suspect SuspectOf(const Message& message) {
  return {message.model, message.catalog->entries[message.model].statistics->executions};
}

}  // namespace

LaneDispatcher::Port* LaneDispatcher::PortOf(const WorkerSeat& seat) {
  const auto found =
      std::ranges::find_if(ports_, [&](const Port& port) { return &port.seat == &seat; });
  return found != ports_.end() ? &*found : nullptr;
}

void LaneDispatcher::SetOpen(Port& port, bool open) {
  port.open = open;
  scheduler_.SetOpen(port.index, open);
}

void LaneDispatcher::Resume(const WorkerSeat& seat) {
  Port* port = PortOf(seat);
  if (port == nullptr) return;
  Lock lock(mutex_);
  port->cursor = port->mailbox.completed.written();
  port->damaged = false;
  port->heeded = true;
  SetOpen(*port, true);
  Advance(std::move(lock));
}

void LaneDispatcher::Pause(const WorkerSeat& seat) {
  Port* port = PortOf(seat);
  if (port == nullptr) return;
  const Lock lock(mutex_);
  SetOpen(*port, false);
  Publish(Clock::now());
}

void LaneDispatcher::Suspend(const WorkerSeat& seat, const absl::Status& cause,
                             std::vector<Suspect>& suspects) {
  Port* port = PortOf(seat);
  if (port == nullptr) return;
  Pause(seat);
  Collect(*port, Clock::now());  // What the worker did complete stands.
  for (std::uint32_t own = 0; own < kSlotsPerLane; ++own) {
    const std::uint32_t slot = (port->index * kSlotsPerLane) + own;
    Lock lock(mutex_);
    port->heeded = false;
    if (std::exchange(slots_[slot].serial, 0) != 0) {
      suspects.push_back(SuspectOf(*slots_[slot].members.front()));
      lock.unlock();
      for (Message* message : Release(slot)) message->Fail(Outcome::kUnavailable, cause);
      Free(slot);
      continue;
    }
    for (; scheduler_.taken(slot); lock.lock()) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

std::optional<Trouble> LaneDispatcher::Inspect(const WorkerSeat& seat, TimePoint now) {
  Port* port = PortOf(seat);
  if (port == nullptr) return std::nullopt;
  Collect(*port, now);  // In case the worker has silenced its bell.
  const Lock lock(mutex_);
  if (port->damaged) return Trouble{"the worker damaged the memory that it shares with the server"};
  if (port->warming) port->progressed = now;
  const SlotBatch* running = nullptr;
  for (std::uint32_t own = 0; own < kSlotsPerLane; ++own) {
    const SlotBatch& batch = slots_[(port->index * kSlotsPerLane) + own];
    if (batch.serial != 0 && (running == nullptr || batch.serial < running->serial))
      running = &batch;
  }
  if (running == nullptr) return std::nullopt;
  const Message& first = *running->members.front();
  const ModelConfig& model = first.catalog->config.models[first.model];
  if (now - port->progressed <= model.execution_limit) return std::nullopt;
  return Trouble{Cat("the worker was ended, since model ", NameWithVersion(model),
                     " overran its execution_limit, ", FormatDuration(model.execution_limit)),
                 SuspectOf(first)};
}

bool LaneDispatcher::Lend(const WorkerSeat& seat, std::uint32_t slot, bool lent) {
  Port* port = PortOf(seat);
  if (port == nullptr) return true;
  slot += port->index * kSlotsPerLane;
  Lock lock(mutex_);
  scheduler_.SetLent(slot, lent);
  const bool empty = !scheduler_.taken(slot);
  port->warming = lent && empty;
  Advance(std::move(lock));
  return empty;
}

}  // namespace laneway

#include "server/lanes/lane_scheduler.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {
namespace {

// Bounds the search for a batch's members, so that a long, mixed queue drains in linear time.
constexpr int kMaxPassedOver = 64;

// A slow rate for the copy into a slot and the upload together.
constexpr Duration kCopyTimePerByte(1);

bool CanJoin(const Ticket& first, const Ticket& other) {
  return other.max_rows > 0 && other.row_shape == first.row_shape;
}

}  // namespace

absl::StatusOr<std::vector<MessageId>> LaneScheduler::Admit(Ticket ticket) {
  if (ticket.bytes > std::min(limits_.bytes, limits_.slot_bytes)) {
    const bool slot = ticket.bytes > limits_.slot_bytes;
    return absl::ResourceExhaustedError(
        Cat("a message of ", ticket.bytes, " bytes is over ", slot ? "max_message" : "queue.bytes",
            ", ", FormatBytes(slot ? limits_.slot_bytes : limits_.bytes)));
  }
  auto leaving = queue_.RoomFor(ticket, limits_.messages, limits_.bytes);
  if (!leaving) {
    return absl::UnavailableError(
        messages() >= limits_.messages
            ? Cat("the queue is full: queue.messages is ", limits_.messages)
            : Cat("the queue is full: queue.bytes is ", FormatBytes(limits_.bytes)));
  }
  if (messages() == 0) last_batch_start_ = ticket.received;
  LANEWAY_RETURN_IF_ERROR(CheckInTime(ticket));
  for (const MessageId id : *leaving) Cancel(id);
  last_admitted_ = ticket.id;
  queue_.Admit(ticket);
  queue_.Push(std::move(ticket));
  return *std::move(leaving);
}

// Other models' waiting messages are not counted, since their turns may come later.
absl::Status LaneScheduler::CheckInTime(const Ticket& ticket) const {
  const Group group = ticket.own_process ? kOwn + ticket.model : kRegular;
  const std::int64_t workers =
      std::max<std::int64_t>(std::ranges::count(workers_, group, &WorkerState::group), 1);
  if (std::cmp_less(messages(), workers)) return absl::OkStatus();
  Duration in_slots{};
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (GroupAt(slot) != group) continue;
    for (const Ticket& running : slots_[slot].tickets) in_slots += running.cost;
  }
  const auto [waiting, newest] = queue_.WaitingCost(ticket.model);
  const Duration left =
      in_slots - std::clamp<Duration>(ticket.received - last_batch_start_, {}, in_slots);
  const Duration to_start = (waiting + left) / workers;
  // The queue timeout stops when a message takes a slot, which happens while the previous message
  // is still running.
  const Duration to_slot = waiting == Duration::zero() ? waiting : to_start - newest;
  for (const auto& [wait, end, limit] : {std::tuple(to_start, ticket.deadline, "deadline"),
                                         std::tuple(to_slot, ticket.expires, "queue timeout")}) {
    if (wait <= Duration::zero() || ticket.received + wait <= end) continue;
    return absl::DeadlineExceededError(
        Cat("the message would wait about ", RoughDuration(wait), ", and its ", limit, " allows ",
            RoughDuration(std::max(end - ticket.received, Duration::zero()))));
  }
  return absl::OkStatus();
}

bool LaneScheduler::Cancel(MessageId id) {
  const Ticket* found = queue_.Find(id, id);
  if (found != nullptr) queue_.Forget(queue_.Take(*found));
  return found != nullptr;
}

std::vector<MessageId> LaneScheduler::CancelSlices(MessageId id) {
  std::vector<MessageId> cancelled;
  while (const Ticket* next = queue_.Find(id, id + kMaxSlices - 1)) {
    if (!next->slice) break;
    cancelled.push_back(next->id);
    queue_.Forget(queue_.Take(*next));
  }
  return cancelled;
}

std::vector<MessageId> LaneScheduler::Expire(TimePoint now) {
  std::vector<MessageId> expired;
  while (queue_.next_expiry() <= now && queue_.FirstToExpire() != nullptr) {
    const Ticket ticket = queue_.Take(*queue_.FirstToExpire());
    expired.push_back(ticket.id);
    queue_.Forget(ticket);
  }
  return expired;
}

std::vector<MessageId> LaneScheduler::ExpirePauses(TimePoint now) {
  std::vector<MessageId> expired;
  while (const Ticket* first = generations_.FirstToExpire()) {
    if (first->expires > now) break;
    Resume(expired.emplace_back(first->id));
  }
  return expired;
}

TimePoint LaneScheduler::next_expiry() const {
  const Ticket* paused = generations_.FirstToExpire();
  return std::min(queue_.next_expiry(), paused != nullptr ? paused->expires : TimePoint::max());
}

std::uint32_t LaneScheduler::AddWorker(std::size_t model, int pid) {
  // A removed worker's slot stays taken while its last batch is being answered.
  auto worker = static_cast<std::uint32_t>(workers_.size());
  if (Idle(kVacant)) {
    worker = std::ranges::find(workers_, kVacant, &WorkerState::group) - workers_.begin();
  }
  workers_.resize(std::max<std::size_t>(workers_.size(), worker + 1));
  slots_.resize(workers_.size() * limits_.slots);
  workers_[worker] = {.group = kOwn + model, .open = false, .pid = pid};
  return worker;
}

std::vector<MessageId> LaneScheduler::RemoveWorker(std::uint32_t worker) {
  workers_.at(worker) = {.group = kVacant, .open = false};
  std::vector<MessageId> removed;
  for (const Ticket& ticket : generations_.RemoveAllOn(worker)) {
    removed.push_back(ticket.id);
    queue_.Forget(ticket);
  }
  return removed;
}

bool LaneScheduler::Idle(Group group) const {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].taken && GroupAt(slot) == group) return false;
  }
  return true;
}

LaneScheduler::Group LaneScheduler::GroupOf(const Ticket& suspect) const {
  if (suspect.own_process) return kOwn + suspect.model;
  return suspect.standby && standby_open() ? kStandby : kRegular;
}

bool LaneScheduler::HasSuspects() const {
  return queue_.FirstSuspect() != nullptr || std::ranges::any_of(slots_, HoldsSuspect);
}

int LaneScheduler::Suspicion(Group group) const {
  int most = 0;
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    const std::vector<Ticket>& tickets = slots_[slot].tickets;
    if (!tickets.empty() && GroupAt(slot) == group) most = std::max(most, tickets.front().losses);
  }
  for (const Ticket* each = queue_.FirstSuspect(); each != nullptr; each = queue_.After(*each)) {
    if (GroupOf(*each) == group) most = std::max(most, each->losses);
  }
  return most;
}

// A suspect that waits keeps all of its group's workers from new work, until one is idle.
bool LaneScheduler::TakesOrdinary(Group group) const {
  if (group == kRegular && solo_) return false;
  for (const Ticket* each = queue_.FirstSuspect(); each != nullptr; each = queue_.After(*each)) {
    if (GroupOf(*each) == group) return false;
  }
  for (std::uint32_t worker = 0; worker < workers_.size(); ++worker) {
    if (workers_[worker].group == group && workers_[worker].open &&
        std::ranges::none_of(SlotsOf(worker), HoldsSuspect)) {
      return true;
    }
  }
  return false;
}

LaneScheduler::SlotOffer LaneScheduler::OfferFrom(std::uint32_t worker, const Ticket& ticket,
                                                  TimePoint now) const {
  SlotOffer offer{.ticket = &ticket};
  if (ticket.waiting_pid != 0 && ticket.waiting_pid == workers_[worker].pid) return offer;
  bool free = false;
  TimePoint ends = workers_[worker].began;
  for (std::uint32_t slot = (worker + 1) * limits_.slots; slot-- > worker * limits_.slots;) {
    const SlotState& use = slots_[slot];
    offer.batches_ahead += use.tickets.empty() ? 0 : 1;
    for (const Ticket& running : use.tickets) ends += running.cost;
    if (use.taken || use.reserved) continue;
    offer.slot = slot;
    free = true;
  }
  if (!free || !workers_[worker].open || std::ranges::any_of(SlotsOf(worker), HoldsSuspect) ||
      (ticket.losses != 0 && std::ranges::any_of(SlotsOf(worker), &SlotState::taken))) {
    return offer;
  }
  // A slice need not wait, since its message has already begun. Nothing else goes behind an overdue
  // batch, which may run for any length of time.
  if (offer.batches_ahead == 0 || ticket.slice) {
    offer.from = now;
  } else if (now <= ends + kDispatchAhead) {
    const Duration copy = kCopyTimePerByte * static_cast<std::int64_t>(ticket.bytes);
    offer.from = std::max(now, ends - kDispatchAhead - copy);
  }
  return offer;
}

LaneScheduler::SlotOffer LaneScheduler::OfferIn(Group group, const Ticket* ticket,
                                                TimePoint now) const {
  SlotOffer best;
  if (ticket == nullptr) return best;
  for (std::uint32_t worker = 0; worker < workers_.size(); ++worker) {
    if (workers_[worker].group != group) continue;
    const SlotOffer each = OfferFrom(worker, *ticket, now);
    if (std::tie(each.from, each.batches_ahead) < std::tie(best.from, best.batches_ahead)) {
      best = each;
    }
  }
  return best;
}

// Of workers that are free at once, the one with the fewest generations goes first.
LaneScheduler::SlotOffer LaneScheduler::BestOwnOffer(TimePoint now) const {
  SlotOffer best;
  for (std::uint32_t worker = limits_.workers + 1; worker < workers_.size(); ++worker) {
    if (!workers_[worker].open) continue;
    const Group group = workers_[worker].group;
    const Ticket* fresh = queue_.FirstOf(group - kOwn);
    const Generations::Entry* step = generations_.Next(worker);
    if ((fresh == nullptr && step == nullptr) || !TakesOrdinary(group)) continue;
    const bool resumes = fresh == nullptr || (step != nullptr && step->after < fresh->id);
    SlotOffer each = OfferFrom(worker, resumes ? step->ticket : *fresh, now);
    each.resumes = resumes;
    each.batches_ahead += static_cast<int>(generations_.ready_on(worker));
    if (std::tie(each.from, each.batches_ahead) < std::tie(best.from, best.batches_ahead)) {
      best = each;
    }
  }
  return best;
}

LaneScheduler::SlotOffer LaneScheduler::BestOffer(TimePoint now) const {
  for (const Ticket* each = queue_.FirstSuspect(); each != nullptr; each = queue_.After(*each)) {
    const Group group = GroupOf(*each);
    if (group == kRegular && (suspects_held_ || (solo_ && !Idle(group)))) continue;
    if (const SlotOffer offer = OfferIn(group, each, now); offer.from == now) return offer;
  }
  const bool regular = TakesOrdinary(kRegular);
  const bool standby = (!regular || diverted_) && TakesOrdinary(kStandby);
  const auto for_standby = [&](const Ticket& ticket) { return standby && ticket.standby; };
  const auto for_regular = [&](const Ticket& ticket) {
    return !ticket.own_process && !for_standby(ticket);
  };
  return std::ranges::min(
      {regular ? OfferIn(kRegular, queue_.NextTurn(for_regular), now) : SlotOffer(),
       standby ? OfferIn(kStandby, queue_.NextTurn(for_standby), now) : SlotOffer(),
       BestOwnOffer(now)},
      {}, &SlotOffer::from);
}

const Ticket* LaneScheduler::Peek(TimePoint now) const {
  const SlotOffer offer = BestOffer(now);
  return offer.from == now ? offer.ticket : nullptr;
}

std::optional<Dispatch> LaneScheduler::Next(TimePoint now) {
  const SlotOffer offer = BestOffer(now);
  if (offer.from != now) return std::nullopt;
  const std::uint32_t worker = offer.slot / limits_.slots;
  if (std::ranges::all_of(SlotsOf(worker),
                          [](const SlotState& each) { return each.tickets.empty(); })) {
    workers_[worker].began = now;
  }
  SlotState& slot = slots_[offer.slot];
  slot.taken = true;
  Dispatch dispatch{.slot = offer.slot, .resumes = offer.resumes};
  if (offer.resumes) {
    dispatch.messages = {slot.tickets.emplace_back(generations_.Pop(worker)).id};
    return dispatch;
  }
  std::int64_t rows_left = offer.ticket->max_rows;
  // Returns the message that was behind it.
  const auto take = [&](const Ticket& waiting) {
    const Ticket& ticket = slot.tickets.emplace_back(queue_.Take(waiting));
    dispatch.messages.push_back(ticket.id);
    dispatch.bytes += ticket.bytes;
    rows_left -= ticket.rows;
    return queue_.After(ticket);
  };
  if (!offer.ticket->own_process) queue_.BeginTurn(offer.ticket->model);
  int passed_over = 0;
  for (const Ticket* next = take(*offer.ticket);
       next != nullptr && rows_left > 0 && passed_over < kMaxPassedOver;) {
    if (!CanJoin(slot.tickets.front(), *next)) {
      ++passed_over;
      next = queue_.After(*next);
    } else if (next->rows <= rows_left && next->bytes <= limits_.slot_bytes - dispatch.bytes) {
      next = take(*next);
    } else {
      break;  // Later messages that could join this batch must not overtake this one.
    }
  }
  return dispatch;
}

void LaneScheduler::Release(std::uint32_t slot, TimePoint now) {
  std::vector<Ticket>& tickets = slots_.at(slot).tickets;
  const TimePoint began = std::exchange(workers_.at(slot / limits_.slots).began, now);
  last_batch_start_ = now;
  if (!tickets.front().own_process) {
    queue_.Charge(tickets.front().model, std::max(now - began, Duration::zero()));
  }
  for (const Ticket& ticket : tickets) queue_.Forget(ticket);
  tickets.clear();
}

void LaneScheduler::Continue(std::uint32_t slot, std::optional<TimePoint> paused_until,
                             TimePoint now) {
  std::vector<Ticket>& tickets = slots_.at(slot).tickets;
  Generations::Entry entry{std::move(tickets.front()), slot / limits_.slots, last_admitted_};
  tickets.clear();
  entry.ticket.losses = 0;
  last_batch_start_ = workers_[entry.worker].began = now;
  if (paused_until) {
    generations_.PushPaused(std::move(entry), *paused_until);
  } else {
    generations_.PushReady(std::move(entry));
  }
}

void LaneScheduler::Requeue(std::uint32_t slot, bool alone) {
  for (Ticket& ticket : slots_.at(slot).tickets) {
    if (alone) {
      ticket.max_rows = 0;
      ticket.expires = ticket.deadline;
    }
    queue_.Push(std::move(ticket));
  }
  slots_.at(slot).tickets.clear();
}

void LaneScheduler::RequeueSuspects(std::uint32_t slot, TimePoint until, bool standby) {
  for (Ticket& ticket : slots_.at(slot).tickets) {
    ticket.max_rows = 0;
    ticket.expires = std::min(ticket.deadline, until);
    ticket.standby = ticket.standby && standby;
    ++ticket.losses;
  }
  Requeue(slot, /*alone=*/false);
}

}  // namespace laneway

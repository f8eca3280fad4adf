#include "server/lanes/fair_queue.h"

#include <algorithm>

namespace laneway {

void FairQueue::Admit(const Ticket& ticket) {
  if (ticket.model >= shares_.size()) shares_.resize(ticket.model + 1);
  Share& share = shares_[ticket.model];
  if (messages_ == 0) virtual_time_ = most_used_;  // An idle lane forgives every debt.
  if (share.messages == 0) share.used = std::max(share.used, virtual_time_);
  ++share.messages;
  ++messages_;
  own_process_messages_ += ticket.own_process ? 1 : 0;
  own_process_gpu_messages_ += ticket.own_process_uses_gpu ? 1 : 0;
  share.bytes += ticket.bytes;
  bytes_ += ticket.bytes;
}

void FairQueue::Push(Ticket ticket) {
  const Key key = KeyOf(ticket);
  shares_[ticket.model].waiting_cost += ticket.cost;
  expiries_.emplace_hint(expiries_.end(), ticket.expires, key);
  waiting_.emplace_hint(waiting_.end(), key, std::move(ticket));
}

Ticket FairQueue::Take(const Ticket& ticket) {
  const Key key = KeyOf(ticket);
  shares_[ticket.model].waiting_cost -= ticket.cost;
  expiries_.erase({ticket.expires, key});
  return std::move(waiting_.extract(key).mapped());
}

void FairQueue::Forget(const Ticket& ticket) {
  Share& share = shares_[ticket.model];
  share.bytes -= ticket.bytes;
  bytes_ -= ticket.bytes;
  if (ticket.slice) {
    const auto left = slices_left_.find(ticket.id - (ticket.id % kMaxSlices));
    if (--left->second != 0) return;
    slices_left_.erase(left);
  }
  --share.messages;
  --messages_;
  own_process_messages_ -= ticket.own_process ? 1 : 0;
  own_process_gpu_messages_ -= ticket.own_process_uses_gpu ? 1 : 0;
}

void FairQueue::Slice(const Ticket& whole, std::uint64_t count) {
  Ticket rest = Take(whole);
  slices_left_[rest.id] = count;
  for (; count > 0; --count) {
    const Ticket slice{.id = rest.id++,
                       .model = rest.model,
                       .bytes = rest.bytes / count,
                       .expires = rest.deadline,
                       .deadline = rest.deadline,
                       .cost = rest.cost / static_cast<std::int64_t>(count),
                       .slice = true,
                       .standby = rest.standby,
                       .own_process = rest.own_process,
                       .own_process_uses_gpu = rest.own_process_uses_gpu,
                       .waiting_pid = rest.waiting_pid};
    rest.bytes -= slice.bytes;
    rest.cost -= slice.cost;
    Push(slice);
  }
}

const Ticket* FairQueue::Find(MessageId first, MessageId last) const {
  for (auto head = waiting_.begin(); head != waiting_.end();) {
    const std::size_t line = head->first.first;
    const auto found = waiting_.lower_bound({line, first});
    if (found != waiting_.end() && found->first <= Key(line, last)) return &found->second;
    head = waiting_.lower_bound({line + 1, 0});
  }
  return nullptr;
}

const Ticket* FairQueue::After(const Ticket& ticket) const {
  const Key key = KeyOf(ticket);
  const auto next = waiting_.upper_bound(key);
  return next != waiting_.end() && next->first.first == key.first ? &next->second : nullptr;
}

const Ticket* FairQueue::FirstOf(std::size_t model) const {
  const auto first = waiting_.lower_bound({model + 1, 0});
  return first != waiting_.end() && first->first.first == model + 1 ? &first->second : nullptr;
}

const Ticket* FairQueue::FirstSuspect() const {
  const auto first = waiting_.begin();
  return first != waiting_.end() && first->second.losses != 0 ? &first->second : nullptr;
}

const Ticket* FairQueue::NextTurn(absl::FunctionRef<bool(const Ticket&)> eligible) const {
  const auto rank = [this](const Ticket& each) {
    return std::pair(shares_[each.model].used, each.id);
  };
  const Ticket* best = nullptr;
  for (auto head = waiting_.lower_bound({1, 0}); head != waiting_.end();
       head = waiting_.lower_bound({head->first.first + 1, 0})) {
    const Ticket& ticket = head->second;
    if (eligible(ticket) && (best == nullptr || rank(ticket) < rank(*best))) best = &ticket;
  }
  return best;
}

void FairQueue::BeginTurn(std::size_t model) {
  virtual_time_ = std::max(virtual_time_, shares_[model].used);
}

void FairQueue::Charge(std::size_t model, Duration used) {
  most_used_ = std::max(most_used_, shares_[model].used += used);
}

std::optional<std::vector<MessageId>> FairQueue::RoomFor(const Ticket& ticket,
                                                         std::uint64_t max_messages,
                                                         std::uint64_t max_bytes) const {
  std::vector<MessageId> leaving;
  std::uint64_t freed = 0;
  const auto fits = [&] {
    return messages_ - leaving.size() < max_messages && bytes_ - freed + ticket.bytes <= max_bytes;
  };
  if (fits()) return leaving;
  const bool by_count = messages_ >= max_messages;
  const auto held = by_count ? &Share::messages : &Share::bytes;
  const auto most = std::ranges::max_element(shares_, {}, held);
  const std::uint64_t wanted = ShareOf(ticket.model).*held + (by_count ? 1 : ticket.bytes);
  // A message that has begun to run in slices stays.
  for (auto [next, end] = NewestFirst(most - shares_.begin()); next != end && !next->second.slice;
       ++next) {
    leaving.push_back(next->second.id);
    freed += next->second.bytes;
    if ((*most).*held - (by_count ? leaving.size() : freed) < wanted) break;
    if (fits()) return leaving;
  }
  return std::nullopt;
}

std::pair<Duration, Duration> FairQueue::WaitingCost(std::size_t model) const {
  const auto [newest, end] = NewestFirst(model);
  return {ShareOf(model).waiting_cost, newest != end ? newest->second.cost : Duration()};
}

const Ticket* FairQueue::FirstToExpire() const {
  return expiries_.empty() ? nullptr : &waiting_.at(expiries_.begin()->second);
}

TimePoint FairQueue::next_expiry() const {
  return expiries_.empty() ? TimePoint::max() : expiries_.begin()->first;
}

}  // namespace laneway

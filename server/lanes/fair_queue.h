// A lane's waiting messages, and each model's share of the lane's room and time.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "server/lanes/ticket.h"

namespace laneway {

// Each model's messages wait in a line of their own, oldest first, and so do the suspects. Turns go
// by start-time fair queueing: the model that has used the least time is next, and a model saves up
// no credit while it has no messages.
class FairQueue {
 public:
  // A message is admitted, may be pushed and taken many times, and is then forgotten.
  void Admit(const Ticket& ticket);
  void Push(Ticket ticket);
  // `ticket` is one that waits here.
  Ticket Take(const Ticket& ticket);
  void Forget(const Ticket& ticket);
  // Replaces a waiting message with its slices, which count as one message until the last is gone.
  void Slice(const Ticket& whole, std::uint64_t count);

  // The first waiting message with an id from `first` to `last`, or null.
  [[nodiscard]] const Ticket* Find(MessageId first, MessageId last) const;
  // The next in the same line, or null.
  [[nodiscard]] const Ticket* After(const Ticket& ticket) const;
  [[nodiscard]] const Ticket* FirstOf(std::size_t model) const;
  [[nodiscard]] const Ticket* FirstSuspect() const;
  // Of the models' oldest messages that are `eligible`, the one whose turn it is, or null.
  [[nodiscard]] const Ticket* NextTurn(absl::FunctionRef<bool(const Ticket&)> eligible) const;
  void BeginTurn(std::size_t model);
  void Charge(std::size_t model, Duration used);

  // The newest messages of the model that holds the most, which must leave for `ticket` to fit
  // within these limits. Nothing if that would leave that model less than the ticket's.
  [[nodiscard]] std::optional<std::vector<MessageId>> RoomFor(const Ticket& ticket,
                                                              std::uint64_t max_messages,
                                                              std::uint64_t max_bytes) const;

  // The cost of the model's waiting messages, and that of the newest of them.
  [[nodiscard]] std::pair<Duration, Duration> WaitingCost(std::size_t model) const;
  // The waiting message that expires first, or null.
  [[nodiscard]] const Ticket* FirstToExpire() const;
  [[nodiscard]] TimePoint next_expiry() const;
  [[nodiscard]] std::uint64_t messages() const { return messages_; }
  [[nodiscard]] std::uint64_t own_process_messages() const { return own_process_messages_; }
  [[nodiscard]] std::uint64_t own_process_gpu_messages() const { return own_process_gpu_messages_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  // A line and an id. The suspects' line is 0, and a model's is one more than its index.
  using Key = std::pair<std::size_t, MessageId>;

  struct Share {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    Duration waiting_cost{};
    Duration used{};
  };

  static Key KeyOf(const Ticket& ticket) {
    return {ticket.losses != 0 ? 0 : ticket.model + 1, ticket.id};
  }
  [[nodiscard]] Share ShareOf(std::size_t model) const {
    return model < shares_.size() ? shares_[model] : Share();
  }
  [[nodiscard]] auto NewestFirst(std::size_t model) const {
    return std::pair(std::make_reverse_iterator(waiting_.lower_bound({model + 2, 0})),
                     std::make_reverse_iterator(waiting_.lower_bound({model + 1, 0})));
  }

  std::map<Key, Ticket> waiting_;
  std::set<std::pair<TimePoint, Key>> expiries_;
  std::vector<Share> shares_;  // By model.
  std::map<MessageId, std::uint64_t> slices_left_;
  Duration virtual_time_{};  // The `used` with which the latest turn began.
  Duration most_used_{};
  std::uint64_t messages_ = 0;
  std::uint64_t own_process_messages_ = 0;
  std::uint64_t own_process_gpu_messages_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace laneway

// The streamed messages of one lane that are between two of their steps.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "server/lanes/ticket.h"

namespace laneway {

// Each is bound to the worker that began it. It waits there for its turn, or is paused until its
// client has read more.
class Generations {
 public:
  struct Entry {
    Ticket ticket;
    std::uint32_t worker = 0;
    MessageId after = 0;  // Waiting messages up to this id go before it.
  };

  void PushReady(Entry entry) { ready_[entry.worker].push_back(std::move(entry)); }
  void PushPaused(Entry entry, TimePoint until) {
    entry.ticket.expires = until;
    paused_.emplace(entry.ticket.id, std::move(entry));
  }
  // It does nothing unless that message is paused.
  void Resume(MessageId id, MessageId after);

  // The next of a worker, or null.
  [[nodiscard]] const Entry* Next(std::uint32_t worker) const;
  Ticket Pop(std::uint32_t worker);
  [[nodiscard]] std::size_t ready_on(std::uint32_t worker) const;
  std::vector<Ticket> RemoveAllOn(std::uint32_t worker);

  [[nodiscard]] std::size_t paused() const { return paused_.size(); }
  // The paused message whose time is up first, or null.
  [[nodiscard]] const Ticket* FirstToExpire() const;

 private:
  std::map<std::uint32_t, std::deque<Entry>> ready_;  // By worker.
  std::map<MessageId, Entry> paused_;
};

}  // namespace laneway

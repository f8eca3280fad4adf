#include "server/rpc/intake.h"

#include <utility>
#include <vector>

#include "core/text.h"
#include "core/units.h"

namespace laneway {
namespace {

bool IsAbandoned(const Message& message, TimePoint now) {
  return message.cancelled || now >= message.deadline ||
         now - message.received >= message.queue_timeout;
}

}  // namespace

absl::Status Intake::Post(Message& message, std::uint64_t bytes, const LaneConfig& lane,
                          std::function<void()> parse) {
  const std::lock_guard lock(mutex_);
  if (const bool many = messages_ >= lane.queue.messages; many || bytes_ >= lane.queue.bytes) {
    return absl::UnavailableError(Cat("lane ", lane.name, ": the queue is full: ",
                                      many ? Cat("queue.messages is ", lane.queue.messages)
                                           : "queue.bytes is " + FormatBytes(lane.queue.bytes)));
  }
  places_[&message] = line_.insert(line_.end(), {&message, bytes, std::move(parse)});
  ++messages_;
  bytes_ += bytes;
  if (!std::exchange(parsing_, true)) thread_.Post([this] { ParseAll(); });
  return absl::OkStatus();
}

void Intake::Cancel(const Message& message) {
  std::unique_lock lock(mutex_);
  const auto found = places_.find(&message);
  if (found == places_.end()) return;
  Message* cancelled = Remove(found->second).message;
  lock.unlock();
  FailAbandoned(*cancelled, Clock::now());
}

void Intake::Expire(TimePoint now) {
  std::vector<Message*> expired;
  std::unique_lock lock(mutex_);
  for (auto next = line_.begin(); next != line_.end();) {
    const auto place = next++;
    if (IsAbandoned(*place->message, now)) expired.push_back(Remove(place).message);
  }
  lock.unlock();
  for (Message* message : expired) FailAbandoned(*message, now);
}

Intake::Waiting Intake::Remove(Line::iterator place) {
  Waiting removed = std::move(*place);
  line_.erase(place);
  places_.erase(removed.message);
  --messages_;
  bytes_ -= removed.bytes;
  return removed;
}

std::optional<Intake::Waiting> Intake::Next() {
  const std::lock_guard lock(mutex_);
  parsing_ = !line_.empty();
  if (!parsing_) return std::nullopt;
  return Remove(line_.begin());
}

void Intake::ParseAll() {
  while (const std::optional<Waiting> next = Next()) {
    if (const TimePoint now = Clock::now(); IsAbandoned(*next->message, now)) {
      FailAbandoned(*next->message, now);
    } else {
      next->parse();
    }
  }
}

}  // namespace laneway

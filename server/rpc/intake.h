// Where large requests wait to be parsed.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "server/config/config.h"
#include "server/pool/message.h"
#include "server/pool/task_thread.h"

namespace laneway {

// One lane's parsing thread, so that another lane's requests never hold this one's up. Any thread
// may call anything. A message that is taken is either parsed or failed, with no lock held.
class Intake {
 public:
  explicit Intake(const LaneConfig& lane) : thread_("parse-" + lane.name) {}

  // Runs `parse` later. UNAVAILABLE if as much waits here as the lane's queue may hold.
  absl::Status Post(Message& message, std::uint64_t bytes, const LaneConfig& lane,
                    std::function<void()> parse);
  // Fails a cancelled message, if it waits here.
  void Cancel(const Message& message);
  // Fails those whose time is up, however long the present parse takes.
  void Expire(TimePoint now);

  // Of those that wait.
  [[nodiscard]] std::uint64_t messages() const { return messages_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  struct Waiting {
    Message* message;
    std::uint64_t bytes;
    std::function<void()> parse;
  };
  using Line = std::list<Waiting>;

  Waiting Remove(Line::iterator place);
  std::optional<Waiting> Next();
  void ParseAll();

  std::mutex mutex_;  // Guards the next three, and changes to the counts.
  Line line_;
  absl::flat_hash_map<const Message*, Line::iterator> places_;
  bool parsing_ = false;
  std::atomic<std::uint64_t> messages_ = 0;
  std::atomic<std::uint64_t> bytes_ = 0;
  TaskThread thread_;
};

}  // namespace laneway

// All the lanes of a server, and the thread that minds them while nothing polls.
#pragma once

#include <deque>
#include <thread>

#include "server/pool/lane_dispatcher.h"

namespace laneway {

// Any thread may call anything. Every message must have been answered before it is destroyed.
class Dispatcher {
 public:
  explicit Dispatcher(ServerState& state);

  void Submit(Message& message) { lanes_[message.lane].Submit(message); }
  // The caller keeps `message` alive, whether it has been submitted, or answered, or not.
  void Cancel(Message& message);

  // While `polled`, the caller must call Poll without pause, and the worker wakes nobody.
  void SetPolled(bool polled);
  void Poll(TimePoint now);

  // LaneDispatcher explains these.
  void Resume();
  void Suspend(const absl::Status& cause);
  void Close(const absl::Status& cause);

  // Whether any message is admitted and not yet answered.
  [[nodiscard]] bool busy() const;

 private:
  void Mind(const std::stop_token& stop);

  ServerState& state_;
  Doorbell& bell_;
  std::deque<LaneDispatcher> lanes_;
  std::jthread minder_;
};

}  // namespace laneway

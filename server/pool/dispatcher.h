// All the lanes of a server, and the threads that mind them while nothing polls.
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

  // While `polled`, the caller must call Poll without pause, and the workers wake nobody.
  void SetPolled(bool polled);
  void Poll(TimePoint now);

  // LaneDispatcher explains these. They concern each lane that the seat serves.
  void Resume(const WorkerSeat& seat);
  void Pause(const WorkerSeat& seat);
  std::vector<Suspect> Suspend(const WorkerSeat& seat, const absl::Status& cause);
  [[nodiscard]] std::optional<Trouble> Inspect(const WorkerSeat& seat, TimePoint now);

  // These concern every lane.
  void Bound(const Config& config);
  void Bar(std::size_t model, const absl::Status& cause);
  void Close(const absl::Status& cause);

  [[nodiscard]] LaneDispatcher& lane(std::size_t index) { return lanes_[index]; }

  // Whether any message is admitted and not yet answered.
  [[nodiscard]] bool busy() const;

 private:
  void Mind(Doorbell& bell, const std::stop_token& stop);

  ServerState& state_;
  std::atomic<bool> polled_ = false;
  std::deque<LaneDispatcher> lanes_;
  std::vector<std::jthread> minders_;  // One for each worker's bell.
};

}  // namespace laneway

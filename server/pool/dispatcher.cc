#include "server/pool/dispatcher.h"

#include <algorithm>

#include "core/process.h"

namespace laneway {

Dispatcher::Dispatcher(ServerState& state) : state_(state), bell_(state.channel.header().bell) {
  for (std::size_t lane = 0; lane < state.config.lanes.size(); ++lane)
    lanes_.emplace_back(state, lane);
  bell_.Switch(true);
  minder_ = std::jthread([this](const std::stop_token& stop) { Mind(stop); });
}

void Dispatcher::Cancel(Message& message) {
  message.cancelled = true;
  if (const MessageId id = message.id; id != 0) lanes_[message.lane].Cancel(id);
}

void Dispatcher::SetPolled(bool polled) {
  bell_.Switch(!polled);
  bell_.Ring();  // The minder has heard of nothing while it was off.
}

void Dispatcher::Poll(TimePoint now) {
  for (LaneDispatcher& lane : lanes_) lane.Poll(now);
}

void Dispatcher::Resume() {
  // No lane has a claim now, and the last worker may have written anything there.
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) state_.channel.claims(lane) = 0;
  for (LaneDispatcher& lane : lanes_) lane.Resume();
}

void Dispatcher::Suspend(const absl::Status& cause) {
  for (LaneDispatcher& lane : lanes_) lane.Suspend(cause);
}

void Dispatcher::Close(const absl::Status& cause) {
  for (LaneDispatcher& lane : lanes_) lane.Close(cause);
}

bool Dispatcher::busy() const {
  return std::ranges::any_of(state_.metrics.lanes,
                             [](const LaneMetrics& lane) { return lane.queue_messages != 0; });
}

void Dispatcher::Mind(const std::stop_token& stop) {
  NameThisThread("minder");
  const std::stop_callback wake(stop, [this] { bell_.Wake(); });
  for (std::uint32_t ticket = bell_.Ticket(); !stop.stop_requested(); ticket = bell_.Ticket()) {
    Poll(Clock::now());
    TimePoint next = TimePoint::max();
    for (const LaneDispatcher& lane : lanes_) next = std::min(next, lane.next_expiry());
    bell_.Wait(ticket, next - Clock::now());
  }
}

}  // namespace laneway

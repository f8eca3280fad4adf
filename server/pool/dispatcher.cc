#include "server/pool/dispatcher.h"

#include <algorithm>

#include "core/process.h"

namespace laneway {

Dispatcher::Dispatcher(ServerState& state) : state_(state) {
  for (std::size_t lane = 0; lane < state.config.lanes.size(); ++lane) {
    lanes_.emplace_back(state, lane, polled_);
  }
  for (const WorkerSeat& seat : state.workers) {
    Doorbell& bell = seat.channel.header().bell;
    bell.Switch(true);
    minders_.emplace_back([this, &bell](const std::stop_token& stop) { Mind(bell, stop); });
  }
}

void Dispatcher::Cancel(Message& message) {
  message.cancelled = true;
  if (const MessageId id = message.id; id != 0) lanes_[message.lane].Cancel(id);
}

void Dispatcher::SetPolled(bool polled) {
  polled_ = polled;
  for (const WorkerSeat& seat : state_.workers) {
    seat.channel.header().bell.Switch(!polled);
    seat.channel.header().bell.Ring();  // Its minder has heard of nothing while it was off.
  }
}

void Dispatcher::Poll(TimePoint now) {
  for (LaneDispatcher& lane : lanes_) lane.Poll(now);
}

void Dispatcher::Resume(const WorkerSeat& seat) {
  // The last worker may have written anything there. A bell that is on in vain does no harm.
  seat.channel.header().bell.Switch(true);
  for (LaneDispatcher& lane : lanes_) lane.Resume(seat);
}

void Dispatcher::Pause(const WorkerSeat& seat) {
  for (LaneDispatcher& lane : lanes_) lane.Pause(seat);
}

std::vector<Suspect> Dispatcher::Suspend(const WorkerSeat& seat, const absl::Status& cause) {
  std::vector<Suspect> suspects;
  for (LaneDispatcher& lane : lanes_) lane.Suspend(seat, cause, suspects);
  return suspects;
}

std::optional<Trouble> Dispatcher::Inspect(const WorkerSeat& seat, TimePoint now) {
  for (LaneDispatcher& lane : lanes_) {
    if (std::optional<Trouble> trouble = lane.Inspect(seat, now)) return trouble;
  }
  return std::nullopt;
}

void Dispatcher::Bound(const Config& config) {
  for (std::size_t i = 0; i < lanes_.size(); ++i) lanes_[i].Bound(config.lanes[i].queue);
}

void Dispatcher::Bar(std::size_t model, const absl::Status& cause) {
  for (LaneDispatcher& lane : lanes_) lane.Bar(model, cause);
}

void Dispatcher::Close(const absl::Status& cause) {
  for (LaneDispatcher& lane : lanes_) lane.Close(cause);
}

bool Dispatcher::busy() const {
  return std::ranges::any_of(state_.metrics.lanes,
                             [](const LaneMetrics& lane) { return lane.queue_messages != 0; });
}

void Dispatcher::Mind(Doorbell& bell, const std::stop_token& stop) {
  NameThisThread("minder");
  const std::stop_callback wake(stop, [&] { bell.Wake(); });
  for (std::uint32_t ticket = bell.Ticket(); !stop.stop_requested(); ticket = bell.Ticket()) {
    Poll(Clock::now());
    TimePoint next = TimePoint::max();
    for (const LaneDispatcher& lane : lanes_) next = std::min(next, lane.next_alarm());
    bell.Wait(ticket, next - Clock::now());
  }
}

}  // namespace laneway

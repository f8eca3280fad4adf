#include "server/news.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/units.h"

namespace laneway {

void News::CountNeighbours() {
  // The first worker's count includes its fellows, and is up to 2 s old.
  constexpr Duration kCountSettles = std::chrono::seconds(3);
  const auto ready = [](const WorkerSeat& seat) { return seat.phase == WorkerPhase::kReady; };
  if (!std::ranges::all_of(state_.workers, ready)) pool_steady_since_ = Clock::now();
  if (Clock::now() - pool_steady_since_ < kCountSettles) return;
  const std::int64_t fellows =
      state_.config.isolation == Isolation::kTimeslice ? std::ssize(state_.workers) - 1 : 0;
  const std::int64_t others = state_.workers.front().channel.header().others;
  const int count = static_cast<int>(std::clamp<std::int64_t>(others - fellows, 0, INT16_MAX));
  if (state_.neighbours.exchange(count) == count) return;
  state_.steering.Lock()->SetNeighbours(count != 0);
  if (count == 0) {
    spdlog::info("the server has the GPU to itself again");
  } else {
    spdlog::warn("{}", NeighbourWarning(count));
  }
}

void News::LogSteering() {
  const std::vector<std::string> news = state_.steering.Lock()->TakeNews();
  for (const std::string& line : news) spdlog::info("{}", line);
  const ControllerView view = state_.steering.Lock()->View();
  for (std::size_t i = 0; i < logged_.size(); ++i) {
    const LaneView& lane = view.lanes[i];
    // A passing miss is for the metrics to show.
    const bool unreachable = lane.state == TargetState::kUnreachable;
    if (!unreachable && lane.state != TargetState::kMet) continue;
    if (std::exchange(logged_[i], lane.state) == lane.state) continue;
    spdlog::log(unreachable ? spdlog::level::warn : spdlog::level::info,
                "lane {}: {} its p99 target of {}; its idle p99 is {}", state_.config.lanes[i].name,
                unreachable ? "no setting can meet" : "again meets",
                RoughDuration(lane.target.value_or(Duration::zero())),
                RoughDuration(lane.idle_p99.value_or(Duration::zero())));
  }
}

}  // namespace laneway

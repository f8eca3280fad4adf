#include "server/app/status_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/units.h"

namespace laneway {

void StatusLog::CountNeighbours() {
  // The first worker's count includes the other workers and the gated processes, and is up to 2 s
  // old.
  constexpr Duration kCountSettles = std::chrono::seconds(3);
  const std::shared_ptr<const std::vector<WorkerStatus>> workers = server_.workers.Get();
  const auto steady = [](const WorkerStatus& worker) {
    return worker.phase == WorkerPhase::kReady || (worker.role.standby && worker.pid == 0);
  };
  const std::int64_t running =
      std::ranges::count(*workers, WorkerPhase::kReady, &WorkerStatus::phase);
  const std::int64_t gated = std::ranges::count_if(*server_.gated.List(), [](const auto& process) {
    return process.on_gpu && process.role != GatedRole::kLaneWorker;
  });
  if (std::exchange(running_, running + gated) != running + gated ||
      !std::ranges::all_of(*workers, steady)) {
    pool_steady_since_ = Clock::now();
  }
  if (Clock::now() - pool_steady_since_ < kCountSettles) return;
  const std::int64_t own = PlanOf(server_.config.isolation).mps() ? gated : gated + running - 1;
  const std::int64_t others = workers->front().other_processes;
  const int count = static_cast<int>(std::clamp<std::int64_t>(others - own, 0, INT16_MAX));
  if (neighbours_.exchange(count) == count) return;
  server_.control.SetNeighbours(count != 0);
  if (count == 0) {
    spdlog::info("the server has the GPU to itself again");
  } else {
    spdlog::warn("{}", NeighbourWarning(count));
  }
}

void StatusLog::LogController() {
  for (const std::string& line : server_.control.TakeLogLines()) spdlog::info("{}", line);
  const ControllerView view = server_.control.View();
  for (std::size_t i = 0; i < logged_.size(); ++i) {
    const LaneView& lane = view.lanes[i];
    if (answering_[i] != lane.answering) {
      answering_[i] = lane.answering;
      spdlog::log(lane.answering ? spdlog::level::info : spdlog::level::warn, "lane {} {}",
                  server_.config.lanes[i].name,
                  lane.answering ? "is no longer stalled or failing"
                                 : "answers nothing: its messages fail, or wait with no progress");
    }
    // A passing miss is for the metrics to show.
    const bool unreachable = lane.state == TargetState::kUnreachable;
    if (!unreachable && lane.state != TargetState::kMet) continue;
    if (std::exchange(logged_[i], lane.state) == lane.state) continue;
    spdlog::log(unreachable ? spdlog::level::warn : spdlog::level::info,
                "lane {}: {} its p99 target of {}; its idle p99 is {}",
                server_.config.lanes[i].name, unreachable ? "no setting can meet" : "again meets",
                RoughDuration(lane.target.value_or(Duration::zero())),
                RoughDuration(lane.idle_p99.value_or(Duration::zero())));
  }
}

}  // namespace laneway

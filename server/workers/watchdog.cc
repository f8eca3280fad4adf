#include "server/workers/watchdog.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {
namespace {

bool IsStuck(const WorkerInstance& worker, TimePoint now) {
  const auto waits = [&](std::size_t lane) {
    return worker.lanes[lane].running_since.load() <= now - Watchdog::kStalledAfter &&
           !worker.HasCompleted(lane);
  };
  for (std::size_t later = 1; later < worker.lanes.size(); ++later) {
    if (waits(later)) return waits(0);
  }
  return false;
}

}  // namespace

void Watchdog::Listen(const WorkerInstance& worker, TimePoint now) {
  // A long gap between checks means that the server was stopped too.
  constexpr Duration kMaxGap = std::chrono::milliseconds(200);
  const Duration gap = std::min(now - std::exchange(last_check_, now), kMaxGap);
  const std::uint32_t beat = worker.channel.header().heartbeat;
  const bool silent = std::exchange(heartbeat_, beat) == beat && beat != 0;
  silence_ = silent ? silence_ + gap : Duration::zero();
}

// A model's own process runs one lane's batch at a time, and does not say which. So a batch's time
// counts only from the end of the last. Returns how many lanes have one.
int Watchdog::WatchTurns(const WorkerInstance& worker, TimePoint now) {
  std::uint32_t collected = 0;
  int busy_lanes = 0;
  for (const LaneSignals& signals : worker.lanes) {
    collected += signals.collected;
    busy_lanes += signals.running_since.load() != TimePoint::max() ? 1 : 0;
  }
  if (std::exchange(collected_, collected) != collected) last_progress_ = now;
  return busy_lanes;
}

std::optional<WorkerFault> Watchdog::Check(const WorkerInstance& worker, const Catalog& catalog,
                                           TimePoint now) {
  Listen(worker, now);
  stuck_ = catalog.report.device.kind == DeviceKind::kCuda && IsStuck(worker, now);
  if (silence_ >= kFrozenAfter && !worker.process->IsBeingDebugged()) {
    return WorkerFault{
        Cat("the worker was ended, since it had been frozen for ", FormatDuration(kFrozenAfter))};
  }
  const bool ambiguous = worker.role.model && WatchTurns(worker, now) > 1;
  for (std::size_t lane = 0; lane < worker.lanes.size(); ++lane) {
    const LaneSignals& signals = worker.lanes[lane];
    if (signals.damaged) {
      return WorkerFault{.cause = "the worker damaged the memory that it shares with the server",
                         .damage = true};
    }
    const SlotReservation granted = signals.granted;
    WarmUpTime& warm_up = warm_ups_.at(lane);
    if (granted.slots != 0 && granted == signals.wanted.load()) {
      if (std::exchange(warm_up.reservation, granted) != granted) warm_up.began = now;
      warm_up.ended = now;
    }
    const TimePoint since = signals.running_since;
    const std::size_t index = signals.running_model;
    if (since == TimePoint::max() || since != signals.running_since.load()) continue;
    // The batch may be complete, if the worker has switched off the bell that would say so.
    if (worker.HasCompleted(lane)) worker.channel.header().bell.Wake();
    const ModelConfig& model = catalog.config.models[index];
    const TimePoint from = since >= warm_up.began ? std::max(since, warm_up.ended) : since;
    if (now - std::max(from, last_progress_) <= model.execution_limit) continue;
    if (worker.HasCompleted(lane) || stalled()) continue;
    return WorkerFault{Cat("the worker was ended, since model ", NameWithVersion(model),
                           " overran its execution_limit, ", FormatDuration(model.execution_limit)),
                       ambiguous ? std::nullopt : std::optional(lane)};
  }
  return std::nullopt;
}

}  // namespace laneway

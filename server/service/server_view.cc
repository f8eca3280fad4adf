#include "server/service/server_view.h"

#include <algorithm>

#include "core/base/text.h"
#include "server/models/pipeline.h"

namespace laneway {

bool ServerView::HasWorker(std::size_t lane) const {
  return std::ranges::any_of(*workers.Get(), [&](const WorkerStatus& worker) {
    return worker.role.Serves(lane) && worker.phase == WorkerPhase::kReady;
  });
}

bool ServerView::ModelProcessesServeFirstLane(const Catalog& catalog) const {
  bool any = false;
  for (std::size_t model = 0; model < catalog.entries.size(); ++model) {
    const ModelConfig& own = catalog.config.models[model];
    const CatalogEntry& entry = catalog.entries[model];
    const bool in_first_lane = own.lane == 0 || entry.in_standby;
    if (!in_first_lane || entry.state != ModelState::kReady || own.spec.is_pipeline()) continue;
    if (!own.spec.has_own_process()) return false;
    any = any || ModelReady(catalog, model);
  }
  return any;
}

bool ServerView::ready() const {
  const std::shared_ptr<const Catalog> now = catalog();
  // A balancer that took the server out would stop a first lane that still answers.
  const auto first_lane_answers = [&] {
    const WorkerStatus last = workers.Get()->back();
    const bool has_standby = last.role.standby && last.phase == WorkerPhase::kReady;
    return now->loaded && (has_standby || ModelProcessesServeFirstLane(*now));
  };
  for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
    if (!HasWorker(lane) && !first_lane_answers()) return false;
  }
  const auto any = [&](ModelState state) {
    return std::ranges::count(now->entries, state, &CatalogEntry::state) > 0;
  };
  return !service.draining() && (any(ModelState::kReady) || !any(ModelState::kOutOfService));
}

bool ServerView::ModelReady(const Catalog& catalog, std::size_t model) const {
  if (catalog.entries[model].state != ModelState::kReady || service.draining()) return false;
  if (const auto& pipeline = catalog.entries[model].pipeline) {
    return std::ranges::all_of(pipeline->steps, [&](const Pipeline::Step& step) {
      return ModelReady(catalog, step.model);
    });
  }
  const ModelConfig& own = catalog.config.models[model];
  if (!own.spec.has_own_process()) return HasWorker(own.lane);
  return std::ranges::any_of(*model_processes.Get(), [&](const WorkerStatus& process) {
    return process.role.model == model && process.phase == WorkerPhase::kReady;
  });
}

// A GPU's workers each see the whole card's use, but one with a memory limit is told that no more
// is free than its limit leaves. On the cpu device each sees its own use.
std::uint64_t ServerView::DeviceMemoryUsed() const {
  const std::shared_ptr<const Catalog> now = catalog();
  const DeviceReport& device = now->report.device;
  std::uint64_t whole = 0;
  std::uint64_t own = 0;
  for (const auto table = workers.Get(); const WorkerStatus& worker : *table) {
    const std::uint64_t seen = worker.device_memory_used;
    const std::optional<std::size_t> lane = worker.role.lane;
    const auto limit = worker.mps && lane ? config.lanes[*lane].memory : std::nullopt;
    if (device.kind != DeviceKind::kCuda) {
      own += seen;
    } else if (limit) {
      own += *limit - std::min(*limit, device.memory - seen);
    } else {
      whole = std::max(whole, seen);
    }
  }
  return std::max(whole, own);
}

std::string NeighbourWarning(int count) {
  return Cat(count, count == 1 ? " other process is" : " other processes are",
             " on the GPU. One that computes takes turns with the server, for milliseconds at a "
             "time, unless `laneway run --lane` starts it");
}

}  // namespace laneway

#include "server/state.h"

#include <algorithm>

#include "core/status.h"
#include "core/text.h"

namespace laneway {

absl::StatusOr<std::unique_ptr<ServerState>> ServerState::Make(Config settings) {
  Catalog first{.config = settings};
  settings.models.clear();
  settings.rules.clear();
  std::unique_ptr<ServerState> state(new ServerState(std::move(settings)));
  const Config& config = first.config;
  const bool pooled = IsPooled(config.isolation);
  for (std::size_t lane = 0; lane < (pooled ? config.lanes.size() : 1); ++lane) {
    for (std::size_t i = 0; i < WorkersOf(config, lane); ++i) {
      LANEWAY_ASSIGN_OR_RETURN(Channel channel,
                               Channel::Create(config.lanes.size(), config.max_message));
      state->workers.emplace_back(pooled ? std::optional(lane) : std::nullopt, std::move(channel));
    }
  }
  first.report.lanes.resize(config.lanes.size());
  first.report.models.resize(config.models.size());
  for (std::size_t i = 0; i < config.models.size(); ++i) {
    first.entries.push_back(NewEntry(config, i, state->metrics));
  }
  state->Publish(std::move(first));
  return state;
}

bool ServerState::HasWorker(std::size_t lane) const {
  return std::ranges::any_of(workers, [&](const WorkerSeat& seat) {
    return seat.Serves(lane) && seat.phase == WorkerPhase::kReady;
  });
}

bool ServerState::ready() const {
  for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
    if (!HasWorker(lane)) return false;
  }
  const std::shared_ptr<const Catalog> now = catalog();
  const auto any = [&](Standing standing) {
    return std::ranges::count(now->entries, standing, &CatalogEntry::standing) > 0;
  };
  return !draining && (any(Standing::kReady) || !any(Standing::kOutOfService));
}

bool ServerState::ModelReady(const Catalog& catalog, std::size_t model) const {
  return catalog.entries[model].standing == Standing::kReady && !draining &&
         HasWorker(catalog.config.models[model].lane);
}

// A GPU's workers each see the whole card's use, but one with a memory limit is told that no more
// is free than its limit leaves. On the cpu device each sees its own use.
std::uint64_t ServerState::DeviceMemoryUsed() const {
  const std::shared_ptr<const Catalog> now = catalog();
  const DeviceReport& device = now->report.device;
  std::uint64_t whole = 0;
  std::uint64_t own = 0;
  for (const WorkerSeat& seat : workers) {
    const std::uint64_t seen = seat.channel.header().device_memory_used;
    const auto limit = seat.mps && seat.lane ? config.lanes[*seat.lane].memory : std::nullopt;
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

void ServerState::Publish(Catalog next, std::span<const std::size_t> fresh) {
  for (const std::size_t model : fresh) next.entries[model].standing = Standing::kReady;
  if (next.loaded) steering.Update(next.config, next.report, fresh);
  auto published = std::make_shared<const Catalog>(std::move(next));
  const std::lock_guard lock(mutex_);
  catalog_.swap(published);
}

std::string ServerState::reload_error() const {
  const std::lock_guard lock(mutex_);
  return reload_error_;
}

void ServerState::RecordReload(const absl::Status& end) {
  const std::lock_guard lock(mutex_);
  reload_error_ = std::string(end.message());
  ++(end.ok() ? metrics.reloads_ok : metrics.reloads_failed);
}

std::string NeighbourWarning(int count) {
  return Cat(count, count == 1 ? " other process is" : " other processes are",
             " on the GPU. One that computes takes turns with the server, for milliseconds at a "
             "time, and no isolation mode can mend that");
}

std::vector<std::string> NotesOn(const ServerState& state, const Catalog& catalog,
                                 std::size_t model) {
  std::vector<std::string> notes = catalog.report.models[model].notes;
  if (auto warning = state.steering.Lock()->costs().Warning(model)) {
    notes.push_back(*std::move(warning));
  }
  return notes;
}

}  // namespace laneway

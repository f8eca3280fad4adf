#include "server/workers/model_processes.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/text.h"
#include "server/workers/worker_setup.h"

namespace laneway {

ModelProcesses::Group* ModelProcesses::Find(std::size_t model) {
  const auto found = std::ranges::find_if(
      groups_, [&](const Group& group) { return group.model == model && !group.leaving; });
  return found != groups_.end() ? &*found : nullptr;
}

std::optional<absl::StatusOr<ModelReport>> ModelProcesses::Load(const Catalog& catalog,
                                                                std::size_t model, TimePoint now) {
  const CatalogEntry& entry = catalog.entries[model];
  Group* group = Find(model);
  if (group == nullptr) {
    const std::vector roles(entry.setup.spec.instances, WorkerRole{.model = model});
    group = &groups_.emplace_back(wiring_, roles);
    group->model = model;
    group->setup = SetupFor(wiring_.config, catalog, roles.front());
    group->stamps = entry.stamps;
    for (std::size_t i = 0; i < roles.size(); ++i) {
      group->setup.instance = i;
      group->pool.Start(i, group->setup, std::nullopt, now);
    }
  }
  for (std::size_t i = 0; i < group->pool.size() && !group->loaded; ++i) {
    const std::optional<absl::StatusOr<WorkerReport>> report = group->pool.TakeReport(i);
    if (!report) continue;
    const absl::Status status =
        report->ok() ? AddReport(group->report, (*report)->models.front()) : report->status();
    if (!status.ok()) {
      return absl::FailedPreconditionError(Cat(entry.setup.origin, ": ", status.message()));
    }
    group->pool.Attach(i);
    group->back_offs[i].RecordReady(now);
    group->loaded = ++group->reported == group->pool.size();
  }
  if (!group->loaded) return std::nullopt;
  PublishTable();
  return group->report;
}

void ModelProcesses::Unload(std::size_t model, TimePoint now) {
  Group* group = Find(model);
  if (group == nullptr) return;
  group->leaving = true;
  for (std::size_t i = 0; i < group->pool.size(); ++i) group->pool.Stop(i, now);
}

void ModelProcesses::StopAll(TimePoint deadline) {
  for (Group& group : groups_) {
    group.leaving = true;
    group.pool.StopAll(deadline);
  }
}

std::vector<ModelProcesses::Event> ModelProcesses::Poll(TimePoint now) {
  std::vector<Event> events;
  if (groups_.empty()) return events;
  for (Group& group : groups_) {
    group.pool.Poll(now);
    if (group.loaded && !group.leaving) Replace(group, now, events);
  }
  groups_.remove_if([](const Group& group) { return group.leaving && !group.pool.exiting(); });
  PublishTable();
  return events;
}

void ModelProcesses::Replace(Group& group, TimePoint now, std::vector<Event>& events) const {
  const ModelSpec& spec = group.setup.models.front().spec;
  const auto changed = [&](const std::string& cause) {
    events.push_back({group.model, {.cause = cause}, /*changed=*/true});
  };
  for (WorkerLoss& loss : group.pool.TakeLosses()) {
    const bool cured = loss.culprit && !loss.loading;
    const Duration wait =
        group.back_offs[loss.workers.front()].RecordLoss(loss.from_outside, cured, now);
    spdlog::error("model {}: {}; starting another process in {:.2f} s", spec.name,
                  OneLine(loss.cause), ToSeconds(wait));
    if (loss.loading) loss.culprit = group.model;
    events.push_back({group.model, std::move(loss)});
  }
  for (std::size_t i = 0; i < group.pool.size(); ++i) {
    const std::optional<absl::StatusOr<WorkerReport>> report = group.pool.TakeReport(i);
    const bool due = group.back_offs[i].due() <= now;
    if (!due && !(report && report->ok())) continue;
    if (StampsOf(spec) != group.stamps) {
      changed("its process was lost, and its file has changed since it was loaded");
    } else if (due) {
      group.back_offs[i].RecordStart();
      group.pool.CountRestart(i);
      ++wiring_.metrics.model_process_restarts;
      group.setup.instance = i;
      group.pool.Start(i, group.setup, std::nullopt, now);
    } else if (const absl::Status same = CheckSameTensors(group.report, (*report)->models.front());
               !same.ok()) {
      changed(Cat(same.message()));
    } else {
      group.pool.Attach(i);
      group.back_offs[i].RecordReady(now);
    }
  }
}

bool ModelProcesses::exiting() const {
  return std::ranges::any_of(groups_, [](const Group& group) { return group.pool.exiting(); });
}

std::vector<pollfd> ModelProcesses::WatchedSockets() const {
  std::vector<pollfd> sockets;
  for (const Group& group : groups_) {
    std::ranges::copy(group.pool.WatchedSockets(), std::back_inserter(sockets));
  }
  return sockets;
}

void ModelProcesses::PublishTable() const {
  std::vector<WorkerStatus> rows;
  for (const Group& group : groups_) {
    if (!group.leaving) std::ranges::copy(*group.table.Get(), std::back_inserter(rows));
  }
  wiring_.table.Set(std::move(rows));
}

}  // namespace laneway

#include "server/workers/reloader.h"

#include <spdlog/spdlog.h>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/models/pipeline.h"
#include "server/workers/worker_setup.h"

namespace laneway {
namespace {

void LogRemovals(const Catalog& before, const Catalog& after) {
  for (std::size_t i = 0; i < before.entries.size(); ++i) {
    const ModelConfig& model = before.config.models[i];
    if (before.listed(i) && !FindModel(after, model.spec.name, Cat(model.version)).ok()) {
      spdlog::info("model {} is removed, as the configuration no longer has it",
                   NameWithVersion(model));
    }
  }
}

}  // namespace

absl::StatusOr<ReloadPlan> Reloader::Plan(const ModelControlRequest& request) const {
  using enum ModelControlRequest::Kind;
  if (request.kind == kUnload || request.kind == kRestore) {
    return PlanSwitch(*catalogs_.current(), request, metrics_);
  }
  LANEWAY_ASSIGN_OR_RETURN(const Config wanted, source_());
  return PlanReload(*catalogs_.current(), wanted, request, metrics_);
}

void Reloader::Begin(ModelControlRequest request) {
  const absl::StatusOr<ReloadPlan> plan = Plan(request);
  change_ = {std::move(request), plan.value_or(ReloadPlan()), plan.status()};
  for (const std::size_t model : change_->plan.fresh) {
    if (!plan->next.entries[model].resident) continue;
    AddLoad(plan->next.entries[model].setup, plan->next.config.lanes.size());
  }
}

void Reloader::BeginCleanUp() {
  const std::shared_ptr<const Catalog> catalog = catalogs_.current();
  for (const CatalogEntry& entry : catalog->entries) {
    if (!entry.resident || !entry.drained()) continue;
    if (!change_) change_ = {.plan = {*catalog}};
    change_->plan.next.entries[entry.setup.index].resident = false;
    AddUnload(entry.setup);
  }
}

// The last lane goes first, and bears the cost of the libraries' first use. Its warm-up also tells
// whether the first lane and the standby need the model at all.
void Reloader::AddLoad(const ModelSetup& model, std::size_t lane_count) {
  if (model.spec.is_pipeline()) return;
  if (model.spec.has_own_process()) {
    tasks_.push_back({.command = {ModelCommand::Kind::kLoad, model}});
    return;
  }
  const auto add = [&](std::size_t worker) {
    tasks_.push_back({worker, {ModelCommand::Kind::kLoad, model}});
    for (std::size_t lane = lane_count; lane-- > 0;) {
      if (!pool_.role(worker).Serves(lane) || model.ReachOf(lane) == Reach::kNever) continue;
      for (std::uint32_t slot = 0; slot < kSlotsPerContext; ++slot) {
        tasks_.push_back({worker, {ModelCommand::Kind::kPrepare, model, lane, slot}});
      }
    }
    tasks_.back().reports = true;
  };
  for (std::size_t worker = pool_.standby().value_or(pool_.size()); worker-- > 0;) add(worker);
  if (const std::optional<std::size_t> standby = pool_.standby()) add(*standby);
}

void Reloader::AddUnload(const ModelSetup& model) {
  for (std::size_t worker = 0; worker < pool_.size(); ++worker) {
    tasks_.push_back({worker, {ModelCommand::Kind::kUnload, model}});
  }
}

// A lane that is not prepared for a model runs it eagerly, should a priority bring it there.
bool Reloader::Needed(const Task& task, const Change& change) const {
  const ModelCommand& command = task.command;
  const Catalog& next = change.plan.next;
  const std::size_t model = command.model.index;
  const WorkerRole& role = pool_.role(task.worker);
  if (!Holds(role, next.entries[model])) return false;
  if (command.kind != ModelCommand::Kind::kPrepare || role.standby) return true;
  if (command.lane != 0) return command.model.ReachOf(command.lane) == Reach::kRouted;
  const ModelReport& so_far = role.lane ? next.report.models[model] : report_;
  return BelongsInFirstLane(next.config, model, so_far) ||
         (pool_.standby_ready() && IsCheap(next.config, so_far));
}

std::optional<Reloader::Result> Reloader::Step(TimePoint now) {
  if (!change_) return std::nullopt;
  Change& change = *change_;
  for (;;) {
    if (change.status.ok() && tasks_.empty()) change.status = JoinPipelines(change.plan.next);
    if (!change.status.ok() && !sent_ && !std::exchange(change.undoing, true)) {
      guard_.reset();
      tasks_.clear();
      for (const std::size_t fresh : change.plan.fresh) {
        AddUnload(change.plan.next.entries[fresh].setup);
      }
    }
    if (tasks_.empty()) break;
    const Task& task = tasks_.front();
    if (task.command.model.spec.has_own_process()) {
      if (!RunInOwnProcess(task.command, change, now)) return std::nullopt;
      tasks_.pop_front();
      continue;
    }
    const auto reply = guard_ || Needed(task, change) ? Run(task, now) : report_;
    if (!reply) return std::nullopt;
    // An unload fails only for a worker that is lost, and holds nothing then.
    if (task.command.kind != ModelCommand::Kind::kUnload) TakeIn(task, *reply, change, now);
    tasks_.pop_front();
  }
  Change finished = std::move(change);
  change_.reset();
  return Finish(std::move(finished));
}

void Reloader::TakeIn(const Task& task, const absl::StatusOr<ModelReport>& reply, Change& change,
                      TimePoint now) {
  Catalog& next = change.plan.next;
  const ModelSetup& model = task.command.model;
  CatalogEntry& entry = next.entries[model.index];
  ModelReport& known = next.report.models[model.index];
  const WorkerRole& role = pool_.role(task.worker);
  if (!Holds(role, entry)) return;
  absl::Status status = reply.status();
  if (reply.ok()) report_ = *reply;
  if (role.standby) {
    if (status.ok()) status = CheckSameTensors(known, report_);
    if (status.ok() && StampsOf(model.spec) != entry.stamps) {
      status = absl::FailedPreconditionError("a model's file has changed since it was loaded");
    }
    if (!status.ok() && pool_.ready(task.worker)) standby_.GiveUp(Cat(status.message()), now);
    return;
  }
  if (status.ok() && task.reports) {
    status = WithContext(AddReport(known, report_), model.origin);
    entry.in_standby = BelongsInFirstLane(next.config, model.index, known);
  }
  // Only a worker that was lost before its command fails with no Interrupt first.
  if (absl::IsUnavailable(status) && change.status.ok()) change.interrupted = true;
  change.status.Update(status);
}

std::optional<absl::StatusOr<ModelReport>> Reloader::Run(const Task& task, TimePoint now) {
  if (!sent_) {
    if (!pool_.ready(task.worker)) {
      guard_.reset();
      return absl::UnavailableError("a worker was lost");
    }
    if (!guard_) {
      if (now < begins_) return std::nullopt;
      guard_.emplace(pool_, *catalogs_.current(), task.worker, task.command, begins_ = now);
    }
    if (!guard_->TryAcquire(now)) return std::nullopt;
    pool_.Send(task.worker, task.command, now);
    sent_ = true;
  }
  std::optional<absl::StatusOr<ModelReport>> reply = pool_.TakeReply(task.worker);
  if (!guard_) return reply;
  guard_->Hold(now);
  if (!reply) return std::nullopt;
  // Lanes that it held up get as long to themselves.
  begins_ = now + std::min<Duration>(guard_->held_for(now), std::chrono::seconds(1));
  guard_.reset();
  sent_ = false;
  return reply;
}

// Returns whether it has ended.
bool Reloader::RunInOwnProcess(const ModelCommand& command, Change& change, TimePoint now) {
  const std::size_t model = command.model.index;
  if (command.kind == ModelCommand::Kind::kUnload) {
    processes_.Unload(model, now);
    return true;
  }
  if (!std::exchange(sent_, true)) begins_ = now;
  const auto report = processes_.Load(change.plan.next, model, now);
  if (!report) return false;
  if (report->ok()) change.plan.next.report.models[model] = **report;
  change.status.Update(report->status());
  sent_ = false;
  return true;
}

void Reloader::Interrupt(const WorkerLoss& loss) {
  if (!change_ || !change_->status.ok()) return;
  const std::string origin = loss.by_command ? tasks_.front().command.model.origin + ": " : "";
  change_->status = absl::UnavailableError(origin + loss.cause);
  change_->interrupted = !loss.by_command;
}

std::string Reloader::DescribeWait(TimePoint now) const {
  constexpr Duration kWorthSaying = std::chrono::seconds(1);
  if ((!guard_ && !sent_) || now - begins_ < kWorthSaying) return "";
  constexpr std::array kVerbs = {"load", "warm up", "unload"};
  const Task& task = tasks_.front();
  std::string text = Cat("for model ", task.command.model.spec.name, " to ",
                         kVerbs.at(static_cast<std::size_t>(task.command.kind)));
  const WorkerInstance* worker = pool_.instance(task.worker);
  if (worker == nullptr || (sent_ && task.command.kind == ModelCommand::Kind::kLoad)) return text;
  const std::shared_ptr<const Catalog> catalog = catalogs_.current();
  for (std::size_t lane = 0; lane < worker->lanes.size(); ++lane) {
    if (worker->lanes[lane].running_since.load() > now - kWorthSaying) continue;
    const ModelConfig& running = catalog->config.models[worker->lanes[lane].running_model];
    text += Cat(", behind a batch of model ", NameWithVersion(running), " in lane ",
                catalog->config.lanes[lane].name, ", whose execution_limit is ",
                FormatDuration(running.execution_limit));
  }
  return text;
}

std::optional<Reloader::Result> Reloader::Finish(Change change) {
  if (change.status.ok()) {
    LogRemovals(*catalogs_.current(), change.plan.next);
    catalogs_.Publish(std::move(change.plan.next), change.plan.fresh);
  }
  if (!change.request) return std::nullopt;
  if (!change.status.ok())
    return Result{*std::move(change.request), change.status, change.interrupted};
  const std::shared_ptr<const Catalog> catalog = catalogs_.current();
  for (const std::size_t model : change.plan.fresh) {
    const ModelConfig& config = catalog->config.models[model];
    if (!config.refusal.empty()) {
      spdlog::warn("model {} is not served: {}", config.spec.name, config.refusal);
      continue;
    }
    spdlog::info("model {} is loaded", NameWithVersion(config));
    for (const auto& note : catalogs_.control.NotesOn(*catalog, model)) spdlog::warn("{}", note);
  }
  return Result{*std::move(change.request), std::move(change.plan.fresh)};
}

std::optional<Reloader::Result> Reloader::Cancel() {
  std::optional<Change> change = std::exchange(change_, std::nullopt);
  if (!change) return std::nullopt;
  guard_.reset();
  change->status = absl::CancelledError("the server is shutting down");
  change->interrupted = false;
  return Finish(*std::move(change));
}

}  // namespace laneway

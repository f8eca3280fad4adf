#include "server/workers/supervisor.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "core/base/isolation_plan.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/models/pipeline.h"
#include "server/workers/worker_setup.h"

namespace laneway {
namespace {

using RequestKind = ModelControlRequest::Kind;

CrashLoopDetector::ModelKey KeyOf(const ModelConfig& model) {
  return {model.spec.name, model.version};
}

std::string Barred(const std::string& cause, Duration time) {
  return Cat(cause, "; it is tried again after ", FormatDuration(time));
}

}  // namespace

Supervisor::Supervisor(Wiring wiring)
    : wiring_(std::move(wiring)),
      pool_(wiring_.config, WorkerRoles(wiring_.config), wiring_.catalogs.catalogs,
            wiring_.launcher, wiring_.lanes, wiring_.table),
      standby_(wiring_.config, pool_),
      processes_({wiring_.config, wiring_.catalogs.catalogs, wiring_.launcher, wiring_.lanes,
                  wiring_.model_processes, wiring_.metrics}),
      reloader_(pool_, standby_, processes_, wiring_.catalogs, wiring_.metrics, wiring_.source),
      replacements_(pool_.standby().value_or(pool_.size())),
      first_(*wiring_.catalogs.current()) {}

TimePoint Supervisor::Step(TimePoint now) {
  constexpr Duration kWatchdogPeriod = std::chrono::milliseconds(100);
  // No descriptor tells of an exit, or of a slot that has emptied.
  constexpr Duration kBusyPeriod = std::chrono::milliseconds(2);
  pool_.Poll(now);
  const std::vector<ModelProcesses::Event> events = processes_.Poll(now);
  if (phase_ == Phase::kServing) {
    StepServing(events, now);
  } else if (phase_ == Phase::kLoading) {
    if (const absl::Status status = StepLoading(now); !status.ok()) {
      std::exchange(wiring_.on_loaded, nullptr)(status);
      Stop(now);
    }
  }
  if (pool_.exiting() || processes_.exiting() || reloader_.busy()) return now + kBusyPeriod;
  TimePoint next = now + kWatchdogPeriod;
  for (const Replacement& each : replacements_) {
    if (each.back_off.due() > now) next = std::min(next, each.back_off.due());
  }
  return next;
}

std::vector<pollfd> Supervisor::WatchedFds() const {
  std::vector<pollfd> fds = pool_.WatchedSockets();
  std::ranges::copy(processes_.WatchedSockets(), std::back_inserter(fds));
  if (Settled() && !reloader_.busy()) fds.push_back({wiring_.requests.fd(), POLLIN, 0});
  return fds;
}

bool Supervisor::Settled() const {
  for (std::size_t worker = 0; worker < replacements_.size(); ++worker) {
    if (!pool_.ready(worker)) return false;
  }
  return phase_ == Phase::kServing && !standby_.coming() && !pool_.exiting() &&
         !processes_.exiting() && !wiring_.lanes.HasSuspects();
}

void Supervisor::Stop(TimePoint deadline) {
  phase_ = Phase::kStopping;
  if (auto on_loaded = std::exchange(wiring_.on_loaded, nullptr)) {
    on_loaded(absl::CancelledError("the server is shutting down"));
  }
  if (const auto cancelled = reloader_.Cancel()) Answer(*cancelled);
  if (auto request = std::exchange(retry_, std::nullopt)) {
    Answer({*std::move(request), absl::CancelledError("the server is shutting down")});
  }
  wiring_.requests.Close();
  pool_.StopAll(deadline);
  processes_.StopAll(deadline);
}

// Workers start in order, so that the most urgent lane gets its memory first. Under MPS a probe
// comes before them, to learn the size of the whole device.
absl::Status Supervisor::StepLoading(TimePoint now) {
  const bool probing = PlanOf(wiring_.config.isolation).mps() && first_.report.device.sms == 0;
  if (loaded_ < replacements_.size() && replacements_[loaded_].starting) {
    const std::optional<absl::StatusOr<WorkerReport>> report = pool_.TakeReport(loaded_);
    if (!report) return absl::OkStatus();
    if (!report->ok()) {
      return probing ? WithContext(report->status(), "isolation mps") : report->status();
    }
    const auto setup = std::exchange(replacements_[loaded_].starting, {}).value_or(WorkerSetup());
    LANEWAY_RETURN_IF_ERROR(AddFirstReport(first_, setup, **report));
    if (probing) {
      pool_.Stop(0, now);
    } else {
      ++loaded_;
    }
  }
  for (const WorkerLoss& loss : pool_.TakeLosses()) {
    if (loss.workers.front() != pool_.standby()) return absl::UnavailableError(loss.cause);
    standby_.HandleLoss(loss, now);
  }
  if (pool_.exiting()) return absl::OkStatus();
  if (probing) {
    pool_.Start(0, replacements_[0].starting.emplace(ProbeSetup(wiring_.config, first_)),
                MpsClient(), now);
  } else if (loaded_ < replacements_.size()) {
    StartWorker(loaded_, first_, now);
  } else {
    LANEWAY_ASSIGN_OR_RETURN(const bool all, LoadOwnProcesses(now));
    if (!all) return absl::OkStatus();
    standby_.Step(first_, /*may_change=*/true, now);
    if (standby_.starting()) return absl::OkStatus();
    LANEWAY_RETURN_IF_ERROR(JoinPipelines(first_));
    FinishLoading(now);
  }
  return absl::OkStatus();
}

// They load side by side. Returns whether all have.
absl::StatusOr<bool> Supervisor::LoadOwnProcesses(TimePoint now) {
  bool all = true;
  for (std::size_t model = 0; model < first_.entries.size(); ++model) {
    if (!first_.config.models[model].spec.has_own_process()) continue;
    const auto report = processes_.Load(first_, model, now);
    all = all && report;
    if (!report) continue;
    LANEWAY_ASSIGN_OR_RETURN(first_.report.models[model], *report);
  }
  return all;
}

void Supervisor::FinishLoading(TimePoint now) {
  first_.loaded = true;
  std::vector<std::size_t> all(first_.entries.size());
  std::iota(all.begin(), all.end(), 0);
  wiring_.catalogs.Publish(std::exchange(first_, {}), all);
  for (std::size_t worker = 0; worker < replacements_.size(); ++worker) {
    pool_.Attach(worker);
    replacements_[worker].back_off.RecordReady(now);
  }
  phase_ = Phase::kServing;
  std::exchange(wiring_.on_loaded, nullptr)(absl::OkStatus());
}

void Supervisor::StartWorker(std::size_t worker, const Catalog& catalog, TimePoint now) {
  const WorkerRole& role = pool_.role(worker);
  WorkerSetup& setup =
      replacements_[worker].starting.emplace(SetupFor(wiring_.config, catalog, role));
  const auto client = MpsClientFor(wiring_.config, role, catalog.report.device);
  if (const auto granted = client.value_or(std::nullopt); granted && role.lane) {
    setup.lanes[*role.lane].share = Share::Percent(granted->percent);
  }
  pool_.Start(worker, setup, client, now);
}

void Supervisor::StepServing(const std::vector<ModelProcesses::Event>& events, TimePoint now) {
  for (const auto& [model, loss, changed] : events) {
    // A model that a reload is still bringing in is not in the catalog yet.
    const std::shared_ptr<const Catalog> catalog = wiring_.catalogs.current();
    if (model >= catalog->entries.size() || !catalog->entries[model].resident) {
      reloader_.Interrupt(loss);
    } else if (changed) {
      TakeOutOfService(model, loss.cause, now);
    } else {
      Blame(loss, now);
    }
  }
  for (const WorkerLoss& loss : pool_.TakeLosses()) HandleLoss(loss, now);
  Conclude(reloader_.Step(now), now);
  ReplaceWorkers(now);
  standby_.Step(*wiring_.catalogs.current(), !reloader_.busy(), now);
  if (Settled() && !reloader_.busy()) BeginChange(now);
  ReportWait(now);
  const bool loading = reloader_.busy() || !Settled();
  if (std::exchange(loading_, loading) != loading) wiring_.catalogs.control.SetLoading(loading);
}

// A worker does not wait for those of later lanes. Under MPS no client may start beside an old one.
void Supervisor::ReplaceWorkers(TimePoint now) {
  bool may_start = !(PlanOf(wiring_.config.isolation).mps() && pool_.exiting());
  for (std::size_t worker = 0; worker < replacements_.size(); ++worker) {
    auto& [back_off, starting] = replacements_[worker];
    if (const auto report = pool_.TakeReport(worker); report && starting) {
      if (report->ok()) FinishReplacement(worker, *starting, **report, now);
      starting.reset();
    }
    if (may_start && back_off.due() <= now) {
      back_off.RecordStart();
      pool_.CountRestart(worker);
      TakeOutChanged(SetupFor(wiring_.config, *wiring_.catalogs.current(), pool_.role(worker)),
                     now);
      StartWorker(worker, *wiring_.catalogs.current(), now);
    }
    may_start = may_start && !starting;
  }
}

void Supervisor::BeginChange(TimePoint now) {
  if (!retry_) reloader_.BeginCleanUp();
  if (!reloader_.busy()) {
    auto request = retry_ ? std::exchange(retry_, std::nullopt) : wiring_.requests.Take();
    if (const auto due = request ? std::nullopt : crash_loops_.TakeDue(now)) {
      request = {.kind = RequestKind::kRestore, .name = due->first, .version = due->second};
    }
    if (request) reloader_.Begin(*std::move(request));
  }
  Conclude(reloader_.Step(now), now);
}

void Supervisor::FinishReplacement(std::size_t worker, const WorkerSetup& setup,
                                   const WorkerReport& report, TimePoint now) {
  TakeOutChanged(setup, now);  // A file may also change while the worker reads it.
  // Waiting messages were validated against the tensors of the worker before.
  for (std::size_t i = 0; i < setup.models.size(); ++i) {
    const std::size_t model = setup.models[i].index;
    const absl::Status same =
        CheckSameTensors(wiring_.catalogs.current()->report.models[model], report.models[i]);
    if (!same.ok()) TakeOutOfService(model, std::string(same.message()), now);
  }
  pool_.Attach(worker);
  replacements_[worker].back_off.RecordReady(now);
  spdlog::info("a new worker is ready");
}

void Supervisor::HandleLoss(const WorkerLoss& loss, TimePoint now) {
  if (loss.workers.front() == pool_.standby()) {
    standby_.HandleLoss(loss, now);
    if (!loss.loading) Blame(loss, now);
    return;
  }
  reloader_.Interrupt(loss);
  Blame(loss, now);
  // A message that is at fault has been answered, and a model that is out is not loaded again.
  const bool cured =
      loss.culprit &&
      (!loss.loading || !wiring_.catalogs.current()->entries[*loss.culprit].live->refusal().ok());
  BackOff& first = replacements_[loss.workers.front()].back_off;
  const Duration wait = first.RecordLoss(loss.from_outside, cured, now);
  for (const std::size_t worker : loss.workers) replacements_[worker].back_off = first;
  spdlog::error("{}; starting {} in {:.2f} s", OneLine(loss.cause),
                loss.workers.size() > 1 ? "the whole pool again" : "another", ToSeconds(wait));
}

void Supervisor::Blame(const WorkerLoss& loss, TimePoint now) {
  if (!loss.culprit && !loss.sole_model) return;
  const std::size_t model = loss.culprit.value_or(loss.sole_model.value_or(0));
  const std::shared_ptr<const Catalog> catalog = wiring_.catalogs.current();
  const CatalogEntry& entry = catalog->entries[model];
  const ModelConfig& config = catalog->config.models[model];
  if (loss.culprit && !loss.loading) {
    spdlog::error("a message for model {} ended a worker", NameWithVersion(config));
  }
  if (!entry.live->refusal().ok()) return;
  const std::uint64_t batches = entry.statistics->executions;
  const std::optional<Duration> out = loss.culprit
                                          ? crash_loops_.Strike(KeyOf(config), batches, now)
                                          : crash_loops_.RecordKill(KeyOf(config), batches, now);
  if (!out) return;
  TakeOutOfService(model, Barred("it keeps ending workers; the last time, " + loss.cause, *out),
                   now);
}

void Supervisor::TakeOutOfService(std::size_t model, const std::string& cause, TimePoint now) {
  reloader_.Interrupt({.cause = cause});
  Catalog next = *wiring_.catalogs.current();
  CatalogEntry& entry = next.entries[model];
  entry.Withdraw(entry.state == ModelState::kReady ? ModelState::kOutOfService : entry.state,
                 OneLine(cause));
  const absl::Status refusal = CheckInService(next, model);
  spdlog::error("{}; SIGHUP or a Load puts it back at once", Cat(refusal.message()));
  const std::shared_ptr<LiveModel> live = entry.live;
  wiring_.catalogs.Publish(std::move(next));
  live->RefuseMessages(refusal);
  wiring_.lanes.Notify();
  processes_.Unload(model, now);
}

// A new worker would serve other weights than those that were loaded, under the same version.
void Supervisor::TakeOutChanged(const WorkerSetup& setup, TimePoint now) {
  for (const ModelSetup& model : setup.models) {
    if (StampsOf(model.spec) == wiring_.catalogs.current()->entries[model.index].stamps) continue;
    TakeOutOfService(model.index,
                     "its worker was lost, and its file has changed since it was loaded", now);
  }
}

void Supervisor::Conclude(std::optional<Reloader::Result> result, TimePoint now) {
  constexpr int kMaxAttempts = 3;
  if (!result) return;
  const std::string error = Cat(result->fresh.status().message());
  const bool crowded = pool_.standby_ready() && !wiring_.config.standby.has_value() &&
                       absl::StrContains(absl::AsciiStrToLower(error), "out of memory");
  if ((result->interrupted || crowded) && ++result->request.attempts < kMaxAttempts) {
    if (crowded) standby_.GiveUp("a reload needed its memory", now);
    spdlog::warn("a change of models will begin again: {}", OneLine(error));
    retry_ = std::move(result->request);
    return;
  }
  standby_.Reconsider();
  if (result->request.kind == RequestKind::kRestore) {
    ConcludeReturn(*result, now);
  } else {
    Answer(*result);
  }
}

void Supervisor::ConcludeReturn(const Reloader::Result& result, TimePoint now) {
  const CrashLoopDetector::ModelKey key(result.request.name, result.request.version);
  const std::shared_ptr<const Catalog> catalog = wiring_.catalogs.current();
  const absl::StatusOr<std::size_t> model = FindModel(*catalog, key.first, Cat(key.second));
  if (result.fresh.ok() && !result.fresh->empty()) {
    crash_loops_.RecordReturn(key, now);
    spdlog::info("model {} is back in service, on probation", key.first);
  } else if (model.ok() && catalog->entries[*model].state == ModelState::kOutOfService) {
    const std::string cause = Cat("it did not load again: ", result.fresh.status().message());
    TakeOutOfService(*model, Barred(cause, crash_loops_.Bar(key, now)), now);
  } else {
    crash_loops_.Forget(key);
  }
}

void Supervisor::Answer(const Reloader::Result& result) {
  const auto& [request, fresh, interrupted] = result;
  if (request.kind == RequestKind::kRestore) return;
  constexpr std::array kActions = {"reload", "load of ", "unload of "};
  const std::string action = kActions.at(static_cast<std::size_t>(request.kind)) +
                             (request.kind == RequestKind::kReload ? "" : Quote(request.name));
  if (fresh.ok()) {
    for (const std::size_t model : *fresh) {
      crash_loops_.Forget(KeyOf(wiring_.catalogs.current()->config.models[model]));
    }
    spdlog::info("the {} is done", action);
  } else {
    spdlog::error("the {} failed, and nothing has changed: {}", action,
                  OneLine(Cat(fresh.status().message())));
  }
  // Only what tried to put the configuration file in force says anything about that file.
  if (request.kind == RequestKind::kReload ||
      (request.kind == RequestKind::kLoad && !absl::IsNotFound(fresh.status()))) {
    wiring_.requests.RecordResult(fresh.status());
    ++(fresh.ok() ? wiring_.metrics.reloads_ok : wiring_.metrics.reloads_failed);
  }
  if (request.done) request.done(fresh.status());
}

void Supervisor::ReportWait(TimePoint now) {
  std::string wait = reloader_.DescribeWait(now);
  if (!reloader_.busy() && !Settled() && (retry_ || wiring_.requests.pending())) {
    wait = "for every worker to be ready, and for a lost worker's messages to run again";
  }
  if (!wait.empty()) wait = "a change of models is waiting " + wait;
  if (wiring_.requests.RecordWait(wait) && !wait.empty()) spdlog::info("{}", wait);
}

}  // namespace laneway

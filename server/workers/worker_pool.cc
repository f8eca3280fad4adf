#include "server/workers/worker_pool.h"

#include <algorithm>

#include "core/base/isolation_plan.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/workers/worker_setup.h"

namespace laneway {
namespace {

// CUDA waits for ever for an MPS daemon that is busy with another user's clients.
constexpr Duration kMpsConnectLimit = std::chrono::seconds(20);
// For the other MPS clients to finish their batches, once one is lost.
constexpr Duration kMpsPeerGrace = std::chrono::seconds(2);

// Nothing for a worker that went by itself, since its exit tells the cause.
std::optional<WorkerFault> FaultOf(const absl::Status& status, const std::string& more = "") {
  if (absl::IsAborted(status)) return std::nullopt;
  return WorkerFault{Cat(status.message(), more)};
}

}  // namespace

WorkerPool::WorkerPool(const Config& config, const std::vector<WorkerRole>& roles,
                       const CatalogStore& catalogs, WorkerLauncher& launcher, LaneInterface& lanes,
                       WorkerTable& table)
    : config_(config),
      catalogs_(catalogs),
      launcher_(launcher),
      lanes_(lanes),
      table_(table),
      mps_(PlanOf(config.isolation).mps() && !roles.front().model) {
  for (const WorkerRole& role : roles) {
    members_.push_back(
        {.status = {role, role.standby ? WorkerPhase::kLost : WorkerPhase::kStarting}});
  }
  PublishTable();
}

void WorkerPool::Start(std::size_t worker, const WorkerSetup& setup,
                       const absl::StatusOr<std::optional<MpsClient>>& client, TimePoint now) {
  Member& member = members_[worker];
  const std::optional<std::size_t> lane = member.status.role.lane;
  member.status.phase = WorkerPhase::kStarting;
  member.awaited = {.since = now, .serves_lane = lane && setup.lanes[*lane].served};
  member.report.reset();
  const absl::Status launched = [&]() -> absl::Status {
    LANEWAY_RETURN_IF_ERROR(client.status());
    LANEWAY_ASSIGN_OR_RETURN(Channel channel,
                             Channel::Create(setup.lanes.size(), setup.slot_bytes));
    auto instance = std::make_shared<WorkerInstance>(member.status.role, std::move(channel),
                                                     setup.lanes.size());
    LANEWAY_ASSIGN_OR_RETURN(instance->process,
                             launcher_.Launch(setup, instance->channel, *client));
    member.status.pid = instance->process->pid();
    member.instance = std::move(instance);
    return absl::OkStatus();
  }();
  if (!launched.ok()) Lose(worker, WorkerFault{Cat(launched.message())}, now);
  PublishTable();
}

void WorkerPool::Send(std::size_t worker, const ModelCommand& command, TimePoint now) {
  members_[worker].instance->process->Send(command);
  members_[worker].awaited = {now, command};
}

void WorkerPool::Attach(std::size_t worker) {
  if (!members_[worker].running()) return;
  // First, so that a client that has its answer never finds the server not ready.
  members_[worker].status.phase = WorkerPhase::kReady;
  PublishTable();
  lanes_.Attach(members_[worker].instance);
}

bool WorkerPool::Reserve(std::size_t worker, std::size_t lane, std::uint32_t slots) {
  if (!members_[worker].running() || !role(worker).Serves(lane)) return true;
  LaneSignals& signals = members_[worker].instance->lanes[lane];
  if (const SlotReservation before = signals.wanted; before.slots != slots) {
    signals.wanted = {before.serial + 1, slots};
    lanes_.Notify();
  }
  return slots == 0 || signals.granted.load() == signals.wanted.load();
}

void WorkerPool::Divert(std::size_t worker, bool diverted) {
  Member& member = members_[worker];
  member.diverted = diverted;
  if (!member.running()) return;
  const bool wanted = diverted || member.watchdog.stalled() || member.watchdog.stuck();
  if (member.instance->diverted.exchange(wanted) != wanted) lanes_.Notify();
}

void WorkerPool::Poll(TimePoint now) {
  for (std::size_t worker = 0; worker < size(); ++worker) {
    Member& member = members_[worker];
    // A worker's last answer is read before its loss is noticed.
    if (const std::optional<Awaited> awaited = member.awaited; awaited && member.running()) {
      awaited->command ? PollReply(worker, *awaited, now) : PollReport(worker, *awaited, now);
    }
    if (!member.running()) continue;
    if (!member.awaited && member.instance->process->IsGone()) {
      Lose(worker, std::nullopt, now);
    } else if (auto fault = member.watchdog.Check(*member.instance, *catalogs_.Get(), now)) {
      Lose(worker, std::move(fault), now);
    }
    Divert(worker, member.diverted);
  }
  std::erase_if(exits_, [&](Exit& exit) {
    while (exit.reaped < exit.loss.workers.size()) {
      if (!ReapNext(exit, now)) return false;
    }
    if (!exit.planned) losses_.push_back(exit.loss);
    return true;
  });
  PublishTable();
}

void WorkerPool::PollReport(std::size_t worker, const Awaited& awaited, TimePoint now) {
  Member& member = members_[worker];
  const absl::Status progress = CheckProgress(member, awaited, now);
  std::optional<absl::StatusOr<WorkerReport>> report = member.instance->process->TakeReport();
  if (!report && progress.ok()) return;
  absl::Status status = report ? report->status() : progress;
  if (report && report->ok()) status = CheckDeviceIsShared(config_, (*report)->device);
  if (!report || !status.ok()) {
    const bool connected = member.instance->channel.header().loading != 0;
    Lose(worker, FaultOf(status, connected ? "" : launcher_.ExplainDeviceFailure()), now);
    return;
  }
  const WorkerReport& sent = **report;
  member.status.sms =
      awaited.serves_lane ? sent.lanes[member.status.role.lane.value_or(0)].sms : sent.device.sms;
  member.status.mps = sent.device.mps;
  member.report = std::move(report);
  member.awaited.reset();
}

void WorkerPool::PollReply(std::size_t worker, const Awaited& awaited, TimePoint now) {
  Member& member = members_[worker];
  const absl::Status progress = CheckProgress(member, awaited, now);
  auto reply = member.instance->process->TakeReply();
  if (!reply && progress.ok()) return;
  absl::Status status = reply ? reply->status() : progress;
  if (reply && reply->ok() && awaited.command &&
      awaited.command->kind != ModelCommand::Kind::kUnload) {
    status = CheckReport(**reply);
  }
  if (status.ok() || absl::IsFailedPrecondition(status)) {
    member.reply = std::move(reply);
    member.awaited.reset();
  } else {
    Lose(worker, FaultOf(status), now);
  }
}

absl::Status WorkerPool::CheckProgress(const Member& member, const Awaited& awaited,
                                       TimePoint now) const {
  if (member.instance->process->IsGone()) return absl::AbortedError("the worker is gone");
  const bool device_open = awaited.command || member.instance->channel.header().device_open != 0;
  if (!device_open && mps_ && now - awaited.since > kMpsConnectLimit) {
    return absl::DeadlineExceededError(
        Cat("the MPS daemon had not let the worker in after ", FormatDuration(kMpsConnectLimit)));
  }
  if (now - awaited.since <= config_.load_limit) return absl::OkStatus();
  std::string what = device_open ? "the worker did not finish loading" : "the device did not open";
  if (awaited.command) {
    what = Cat("model ", awaited.command->model.spec.name, " did not load");
  } else if (const std::optional<std::size_t> loading = ModelLoading(member)) {
    what = Cat("model ", catalogs_.Get()->config.models[*loading].spec.name, " did not load");
  }
  return absl::DeadlineExceededError(
      Cat(what, " within load_limit, ", FormatDuration(config_.load_limit)));
}

std::optional<std::size_t> WorkerPool::ModelLoading(const Member& member) const {
  const std::size_t mark = member.instance->channel.header().loading;
  if (mark == 0 || mark > catalogs_.Get()->entries.size()) return std::nullopt;
  return mark - 1;
}

void WorkerPool::Lose(std::size_t worker, std::optional<WorkerFault> fault, TimePoint now) {
  Member& member = members_[worker];
  const bool loading = member.status.phase == WorkerPhase::kStarting;
  Exit exit{.loss = {.workers = {worker},
                     .cause = fault ? fault->cause : "",
                     .loading = loading,
                     .by_command = member.awaited && member.awaited->command},
            .fault = std::move(fault)};
  // One that failed to load has nothing in flight, and is on its way out.
  Dismiss(member, now + (exit.fault && !loading ? Duration() : kExitLimit));
  // One MPS client's fault reaches all of them, and the daemon takes no new one until they are
  // gone.
  for (std::size_t other = 0; mps_ && other < size(); ++other) {
    if (!members_[other].running()) continue;
    exit.loss.workers.push_back(other);
    Dismiss(members_[other], now + kMpsPeerGrace);
  }
  if (member.instance && !exit.fault) {
    if (const auto end = member.instance->process->AnnouncedExit()) SettleFirst(exit, *end);
  }
  exits_.push_back(std::move(exit));
}

void WorkerPool::Stop(std::size_t worker, TimePoint now) {
  if (!members_[worker].running()) return;
  Dismiss(members_[worker], now + kExitLimit);
  exits_.push_back({.loss = {.workers = {worker}},
                    .fault = WorkerFault{"the worker was dismissed"},
                    .planned = true});
}

void WorkerPool::StopAll(TimePoint deadline) {
  shutting_down_ = catalogs_.Get()->loaded;
  Exit exit{.planned = true};
  for (std::size_t worker = 0; worker < size(); ++worker) {
    Member& member = members_[worker];
    member.kill_at = std::min(member.kill_at, deadline);
    if (!member.running()) continue;
    exit.loss.workers.push_back(worker);
    Dismiss(member, deadline);
  }
  exits_.push_back(std::move(exit));
}

void WorkerPool::Dismiss(Member& member, TimePoint kill_at) {
  member.status.phase = WorkerPhase::kLost;
  member.kill_at = kill_at;
  PublishTable();
  if (!member.instance) return;
  lanes_.StopSending(*member.instance);
  member.instance->process->Dismiss();
}

// For the first worker of an exit.
WorkerEnd WorkerPool::Judge(const Exit& exit, const WorkerProcess::Exit& end) const {
  using enum WorkerEnd::Kind;
  const std::string& cause = exit.loss.cause;
  if (exit.fault && exit.fault->overrun_lane) return {kOverrun, cause, exit.fault->overrun_lane};
  if (end.from_outside && !exit.fault) return {kKilled, cause};
  if (exit.loss.by_command || (exit.fault && !exit.fault->damage)) return {kOther, cause};
  return {end.faulted && mps_ ? kSharedFault : kCrash, cause, end.lane};
}

void WorkerPool::SettleFirst(Exit& exit, const WorkerProcess::Exit& end) {
  WorkerLoss& loss = exit.loss;
  const Member& member = members_[loss.workers.front()];
  loss.cause = exit.fault ? exit.fault->cause : (loss.loading ? "while loading: " : "") + end.how;
  loss.from_outside = end.from_outside;
  const WorkerEnd judged = Judge(exit, end);
  const LostWork lost = lanes_.Detach(*member.instance, judged);
  // A model that is too large for the machine's memory gets its worker killed at every load.
  loss.culprit = loss.loading ? ModelLoading(member) : lost.culprit;
  loss.sole_model = lost.sole_model;
  loss.by_command = loss.by_command && !lost.any;
  exit.first_settled = true;
}

// False while the next of its workers still runs.
bool WorkerPool::ReapNext(Exit& exit, TimePoint now) {
  using enum WorkerEnd::Kind;
  WorkerLoss& loss = exit.loss;
  Member& member = members_[loss.workers[exit.reaped]];
  if (member.instance) {
    const std::optional<WorkerProcess::Exit> end = member.instance->process->Reap();
    if (!end && now >= member.kill_at) member.instance->process->Kill();
    if (!end) return false;
    if (shutting_down_) {
      lanes_.Detach(*member.instance,
                    {kShutdown, "the server stopped before the message was done"});
    } else if (exit.reaped != 0) {
      // Another client that ends by a fault of its own has met the same one, and may have caused
      // it.
      const LostWork lost = lanes_.Detach(
          *member.instance,
          {end->faulted ? kSharedFault : kOther, "the MPS pool restarted: " + loss.cause});
      if (!loss.culprit) loss.culprit = lost.culprit;
    } else if (!exit.first_settled) {
      SettleFirst(exit, *end);
    }
    member.instance->process.reset();
  }
  const std::optional<Awaited> failed = std::move(member.awaited);
  member.status.pid = 0;
  member = {.status = member.status, .report = member.report, .reply = member.reply};
  if (failed && failed->command) {
    member.reply = absl::UnavailableError(Cat(failed->command->model.origin, ": ", loss.cause));
  } else if (failed) {
    member.report = absl::UnavailableError(loss.cause);
  }
  ++exit.reaped;
  return true;
}

std::vector<pollfd> WorkerPool::WatchedSockets() const {
  std::vector<pollfd> sockets;
  for (const Member& member : members_) {
    if (!member.running()) continue;
    pollfd& watched = sockets.emplace_back(pollfd{member.instance->process->socket()});
    watched.events = member.awaited ? POLLIN : POLLRDHUP;
  }
  return sockets;
}

void WorkerPool::PublishTable() {
  std::vector<WorkerStatus> table;
  for (const Member& member : members_) {
    WorkerStatus& row = table.emplace_back(member.status);
    if (!member.instance) continue;
    row.device_memory_used = member.instance->channel.header().device_memory_used;
    row.other_processes = member.instance->channel.header().others;
  }
  table_.Set(std::move(table));
}

}  // namespace laneway

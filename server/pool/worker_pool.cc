#include "server/pool/worker_pool.h"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"
#include "server/pool/worker_setup.h"

namespace laneway {
namespace {

using std::chrono::seconds;

// CUDA waits for ever for an MPS daemon that is busy with another user's clients.
constexpr Duration kMpsConnectLimit = seconds(20);
constexpr Duration kFrameLimit = seconds(10);
// For a worker that is already on its way out, and for the batches of its fellow MPS clients.
constexpr Duration kExitLimit = seconds(5);
constexpr Duration kFellowGrace = seconds(2);

bool Readable(int fd) { return WaitReadable(fd, TimePoint()); }

}  // namespace

absl::Status WorkerPool::OpenMps(DeviceReport& device) {
  const auto& pipes = state_.config.mps_pipe_directory;
  LANEWAY_ASSIGN_OR_RETURN(daemon_, pipes ? MpsDaemon::Join(*pipes) : MpsDaemon::Share());
  WorkerSetup setup = SetupFor(state_, *state_.catalog(), state_.workers.front());
  setup.models.clear();
  setup.watch_neighbours = false;
  for (LaneSetup& lane : setup.lanes) lane.served = false;
  LANEWAY_ASSIGN_OR_RETURN(const WorkerReport report, Launch(0, setup, MpsClient()));
  Dismiss(0);
  End(0, Clock::now() + kExitLimit);
  device = whole_device_ = report.device;
  if (device.kind == DeviceKind::kCpu) {
    device.notes.emplace_back("MPS does nothing on the cpu device, where a share limits threads");
  }
  return absl::OkStatus();
}

absl::StatusOr<WorkerReport> WorkerPool::Start(std::size_t seat, WorkerSetup setup) {
  const std::optional<std::size_t> lane = state_.workers[seat].lane;
  if (!daemon_ || !lane) return Launch(seat, setup, std::nullopt);
  // A share meant for a GPU is no error on the cpu device.
  const bool cpu = whole_device_.kind == DeviceKind::kCpu;
  absl::StatusOr<MpsClient> client = ClientFor(state_.config, *lane, whole_device_.sms);
  if (cpu && !client.ok()) client = MpsClient();
  absl::Status status = client.status();
  if (status.ok()) status = daemon_->Revive();
  if (!status.ok()) {
    Lose(seat, Trouble{std::string(status.message())});
    return status;
  }
  setup.lanes[*lane].share = Share::Percent(client->percent);
  return Launch(seat, setup, *client);
}

absl::StatusOr<WorkerReport> WorkerPool::Launch(std::size_t seat, const WorkerSetup& setup,
                                                const std::optional<MpsClient>& client) {
  WorkerSeat& own = state_.workers[seat];
  own.phase = WorkerPhase::kStarting;
  auto report = [&]() -> absl::StatusOr<WorkerReport> {
    ChildProcess::Options options;
    if (daemon_ && client) daemon_->Admit(*client, options);
    if (setup.isolation == Isolation::kTimeslice) KeepFromMps(options);
    LANEWAY_ASSIGN_OR_RETURN(workers_[seat], WorkerProcess::Start(setup, own.channel, options));
    own.pid = workers_[seat]->pid();
    const int socket = workers_[seat]->socket();
    const TimePoint connect_by = client ? Clock::now() + kMpsConnectLimit : TimePoint::max();
    const auto stuck = [&] {
      return own.channel.header().device_open == 0 && Clock::now() > connect_by;
    };
    LANEWAY_RETURN_IF_ERROR(Await(seat, [&] { return Readable(socket) || stuck(); }, socket));
    if (!Readable(socket)) {
      return absl::DeadlineExceededError(
          Cat("the MPS daemon had not let the worker in after ", FormatDuration(kMpsConnectLimit)));
    }
    LANEWAY_ASSIGN_OR_RETURN(WorkerReport sent, ReceiveReport(socket, Clock::now() + kFrameLimit));
    LANEWAY_RETURN_IF_ERROR(CheckReport(sent, setup));
    LANEWAY_RETURN_IF_ERROR(CheckDevice(sent.device));
    return sent;
  }();
  if (report.ok()) {
    own.sms = own.lane && setup.lanes[*own.lane].served ? report->lanes[*own.lane].sms
                                                        : report->device.sms;
    own.mps = report->device.mps;
    return report;
  }
  if (absl::IsCancelled(report.status())) return report;
  const bool connected = own.channel.header().loading != 0;
  if (absl::IsAborted(report.status())) {
    Lose(seat, std::nullopt);
    losses_.back().cause.insert(0, "while loading: ");
  } else if (own.phase != WorkerPhase::kLost) {
    Lose(seat, Trouble{Cat(report.status().message(), connected ? "" : MpsExplanation())});
  }
  return absl::UnavailableError(losses_.back().cause);
}

absl::Status WorkerPool::CheckDevice(const DeviceReport& device) const {
  if (daemon_ && device.kind == DeviceKind::kCuda && !device.mps) {
    return absl::FailedPreconditionError(
        Cat("the worker is no MPS client: CUDA did not reach the daemon in ",
            Quote(daemon_->pipe_directory().native())));
  }
  if (device.exclusive && device.isolation == Isolation::kTimeslice && workers_.size() > 1) {
    return absl::FailedPreconditionError(
        "timeslice needs a process for each lane, and the GPU is in EXCLUSIVE_PROCESS mode; "
        "every other mode works there");
  }
  return absl::OkStatus();
}

std::string WorkerPool::MpsExplanation() const {
  const std::string log = daemon_ ? daemon_->Explain() : "";
  return log.empty() ? "" : "; the daemon's log says: " + log;
}

void WorkerPool::Resume(std::size_t seat) {
  // First, so that a client that has its answer never finds the server not ready.
  state_.workers[seat].phase = WorkerPhase::kReady;
  dispatcher_.Resume(state_.workers[seat]);
}

absl::StatusOr<ModelReport> WorkerPool::Ask(std::size_t seat, const Chore& chore) {
  if (!workers_[seat]) return absl::UnavailableError("a worker was lost");
  const int socket = workers_[seat]->socket();
  SendChore(socket, chore).IgnoreError();  // It fails only if the worker is gone.
  // A loss during a chore is no fault of the models that were serving.
  doing_chore_ = true;
  absl::StatusOr<ModelReport> reply = [&]() -> absl::StatusOr<ModelReport> {
    LANEWAY_RETURN_IF_ERROR(Await(seat, [&] { return Readable(socket); }, socket));
    LANEWAY_ASSIGN_OR_RETURN(ModelReport sent, ReceiveReply(socket, Clock::now() + kFrameLimit));
    if (chore.kind != Chore::Kind::kUnload) LANEWAY_RETURN_IF_ERROR(CheckReport(sent));
    return sent;
  }();
  const absl::Status& status = reply.status();
  if (running(seat) && !status.ok() && !absl::IsFailedPrecondition(status) &&
      !absl::IsCancelled(status)) {
    Lose(seat, absl::IsAborted(status) ? std::nullopt
                                       : std::optional(Trouble{std::string(status.message())}));
    reply = absl::UnavailableError(Cat(chore.model.origin, ": ", losses_.back().cause));
  }
  doing_chore_ = false;
  return reply;
}

absl::Status WorkerPool::Await(std::size_t seat, absl::FunctionRef<bool()> done, int fd) {
  absl::Status status;
  if (fd >= 0) talking_to_ = seat;
  for (const TimePoint limit = Clock::now() + state_.config.load_limit; status.ok();) {
    if (!running(seat)) {
      status = absl::UnavailableError(losses_.empty() ? "a worker was lost" : losses_.back().cause);
    } else if (done()) {
      break;
    } else if (Clock::now() > limit) {
      status = absl::DeadlineExceededError(Cat(WhatIsLoading(seat), " within load_limit, ",
                                               FormatDuration(state_.config.load_limit)));
    } else {
      status = Patrol(fd, fd >= 0 ? kPatrolPeriod : std::chrono::milliseconds(1));
    }
  }
  talking_to_.reset();
  return status;
}

absl::Status WorkerPool::Patrol(int fd, Duration limit) {
  std::vector<pollfd> fds = {{stop_, POLLIN, 0}, {fd, POLLIN, 0}};
  for (const std::optional<WorkerProcess>& worker : workers_) {
    if (worker) fds.push_back({worker->socket(), POLLRDHUP, 0});
  }
  const auto millis = std::chrono::ceil<std::chrono::milliseconds>(std::min(limit, kPatrolPeriod));
  poll(fds.data(), fds.size(), std::max(static_cast<int>(millis.count()), 0));
  if (fds[0].revents != 0) return absl::CancelledError("the server is shutting down");
  for (std::size_t seat = 0; seat < workers_.size(); ++seat) {
    const std::optional<WorkerProcess>& worker = workers_[seat];
    if (!worker) continue;
    if (worker->IsGone() && (talking_to_ != seat || !Readable(worker->socket()))) {
      Lose(seat, std::nullopt);
    } else if (state_.workers[seat].phase == WorkerPhase::kReady) {
      if (const auto trouble = dispatcher_.Inspect(state_.workers[seat], Clock::now())) {
        Lose(seat, trouble);
      }
    }
  }
  return absl::OkStatus();
}

std::vector<Suspect> WorkerPool::WhoWasLoading(std::size_t seat) const {
  const std::size_t mark = state_.workers[seat].channel.header().loading;
  const std::shared_ptr<const Catalog> catalog = state_.catalog();
  if (mark == 0 || mark > catalog->entries.size()) return {};
  return {{mark - 1, catalog->entries[mark - 1].statistics->executions}};
}

std::string WorkerPool::WhatIsLoading(std::size_t seat) const {
  if (state_.workers[seat].channel.header().device_open == 0) return "the device did not open";
  const std::vector<Suspect> models = WhoWasLoading(seat);
  if (models.empty()) return "the worker did not finish loading";
  return Cat("model ", state_.catalog()->config.models[models.front().model].spec.name,
             " did not load");
}

void WorkerPool::Lose(std::size_t seat, const std::optional<Trouble>& trouble) {
  const bool loading = state_.workers[seat].phase == WorkerPhase::kStarting;
  // One client's fault reaches all of them, and the daemon takes no new one until they are gone.
  Loss loss{.seats = {seat}};
  for (std::size_t other = 0; daemon_ && other < workers_.size(); ++other) {
    if (other != seat && running(other)) loss.seats.push_back(other);
  }
  for (const std::size_t each : loss.seats) {
    state_.workers[each].phase = WorkerPhase::kLost;
    Dismiss(each);
  }
  const TimePoint now = Clock::now();
  // One that failed to load has nothing in flight, and is on its way out.
  const WorkerProcess::End end = End(seat, now + (trouble && !loading ? Duration() : kExitLimit));
  loss.cause = trouble ? trouble->cause : end.how;
  loss.suspects = dispatcher_.Suspend(state_.workers[seat], absl::UnavailableError(loss.cause));
  for (const std::size_t other : std::span(loss.seats).subspan(1)) {
    // A fellow that ends by a fault of its own has met the same one, and may have caused it.
    const bool faulted = End(other, now + kFellowGrace).faulted;
    const std::vector<Suspect> more = dispatcher_.Suspend(
        state_.workers[other], absl::UnavailableError("the MPS pool restarted: " + loss.cause));
    if (faulted) loss.suspects.insert(loss.suspects.end(), more.begin(), more.end());
  }
  if (loading) loss.suspects = WhoWasLoading(seat);
  loss.from_outside = end.from_outside;
  // A model that is too large for the machine's memory gets its worker killed at every load.
  if ((end.from_outside && !loading) || doing_chore_) loss.suspects.clear();
  if (trouble && trouble->culprit) loss.suspects = {*trouble->culprit};
  if (talking_to_ && running(*talking_to_)) {
    spdlog::warn("{}; another starts once the load under way has ended", OneLine(loss.cause));
  }
  losses_.push_back(std::move(loss));
}

void WorkerPool::Dismiss(std::size_t seat) {
  dispatcher_.Pause(state_.workers[seat]);
  if (std::optional<WorkerProcess>& worker = workers_[seat]) worker->Dismiss();
}

// Only once the process is gone are its slots safe to reuse.
WorkerProcess::End WorkerPool::End(std::size_t seat, TimePoint deadline) {
  std::optional<WorkerProcess> worker = std::exchange(workers_[seat], std::nullopt);
  if (!worker) return {};
  // Killing an MPS client with work in flight can hang the others.
  if (!worker->AwaitExit(deadline) && daemon_) {
    if (const absl::Status ended = daemon_->EndClient(worker->pid()); !ended.ok()) {
      spdlog::error("killing a worker that the MPS daemon did not end: {}", Cat(ended.message()));
    }
  }
  WorkerProcess::End end = worker->Reap();
  state_.workers[seat].pid = 0;
  return end;
}

void WorkerPool::StopAll(Duration grace) {
  const TimePoint deadline = Clock::now() + grace;
  for (std::size_t seat = 0; seat < workers_.size(); ++seat) Dismiss(seat);
  for (std::size_t seat = 0; seat < workers_.size(); ++seat) {
    End(seat, deadline);
    state_.workers[seat].phase = WorkerPhase::kLost;
    dispatcher_.Suspend(state_.workers[seat],
                        absl::UnavailableError("the server stopped before the message was done"));
  }
  daemon_.reset();
}

}  // namespace laneway

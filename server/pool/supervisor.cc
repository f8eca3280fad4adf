#include "server/pool/supervisor.h"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "core/status.h"
#include "core/text.h"

namespace laneway {
namespace {

constexpr Duration kFirstBackOff = std::chrono::milliseconds(50);
constexpr Duration kLongestBackOff = std::chrono::seconds(10);

// Waiting messages were validated against the tensors of the worker before.
bool SameTensors(const ModelReport& a, const ModelReport& b) {
  return a.inputs == b.inputs && a.outputs == b.outputs && a.rows_independent == b.rows_independent;
}

}  // namespace

Supervisor::Supervisor(ServerState& state, Dispatcher& dispatcher, OnLoaded on_loaded)
    : state_(state),
      dispatcher_(dispatcher),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this, on_loaded = std::move(on_loaded)] { Run(on_loaded); }) {}

void Supervisor::Stop(Duration grace) {
  grace_ = grace;
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void Supervisor::Run(const OnLoaded& on_loaded) {
  NameThisThread("supervisor");
  absl::Status health = StartWorker();
  on_loaded(health);
  if (!health.ok()) return;
  for (Duration back_off = kFirstBackOff;; back_off = std::min(2 * back_off, kLongestBackOff)) {
    if (health.ok()) {
      const TimePoint since = Clock::now();
      health = worker_->AwaitLoss(stop_.get());
      if (health.ok()) break;
      if (Clock::now() - since > kLongestBackOff) back_off = kFirstBackOff;
    }
    Lose(health);
    spdlog::error("{}; starting another in {:.2f} s", OneLine(Cat(health.message())),
                  ToSeconds(back_off));
    if (WaitReadable(stop_.get(), Clock::now() + back_off)) return;
    ++state_.metrics.worker_restarts;
    health = StartWorker();
    if (absl::IsCancelled(health)) return;
    if (health.ok()) spdlog::info("a new worker is ready");
  }
  worker_->Stop(grace_);
  Lose(absl::UnavailableError("the server stopped before the message was done"));
}

absl::Status Supervisor::StartWorker() {
  state_.worker_phase = WorkerPhase::kStarting;
  LANEWAY_ASSIGN_OR_RETURN(worker_, WorkerProcess::Start(SetupFor(state_), state_.channel));
  state_.worker_pid = worker_->pid();
  LANEWAY_ASSIGN_OR_RETURN(WorkerReport report, worker_->AwaitReport(stop_.get()));
  if (const WorkerReport* before = state_.report) {
    if (!std::ranges::equal(report.models, before->models, SameTensors)) {
      return absl::FailedPreconditionError(
          "a model's tensors have changed since the server started, which needs a restart");
    }
    if (report.device.kind != before->device.kind) {
      return absl::UnavailableError("the new worker did not find the device of the one before");
    }
  }
  state_.Publish(std::move(report));
  dispatcher_.Resume();
  state_.worker_phase = WorkerPhase::kReady;
  return absl::OkStatus();
}

void Supervisor::Lose(const absl::Status& cause) {
  worker_.reset();  // Only then are its slots safe to reuse.
  state_.worker_phase = WorkerPhase::kLost;
  state_.worker_pid = 0;
  dispatcher_.Suspend(cause);
}

}  // namespace laneway

// laneway-worker: the process that owns the device. It serves until its control socket closes.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "core/base/isolation_plan.h"
#include "core/base/process.h"
#include "core/base/text.h"
#include "core/ipc/channel.h"
#include "core/ipc/messages.h"
#include "core/ipc/unpack_list.h"
#include "gpu/probe/neighbours.h"
#include "gpu/worker/lifeline.h"
#include "gpu/worker/worker.h"

namespace laneway {
namespace {

constexpr Duration kMonitorPeriod = std::chrono::seconds(2);
constexpr std::uint64_t kPeriodsPerMemoryReading = 5;

void SetLibraryDefaults(Isolation isolation) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
  // With the default of 8 hardware queues, streams of different lanes would share one. MPS clients
  // have one lane each, and draw their queues from one pool, which three clients with 32 use up.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", PlanOf(isolation).mps() ? "4" : "32", 0);
  // A lane brings its own threads, at its own priority.
  setenv("OPENBLAS_NUM_THREADS", "1", 0);
  // NOLINTEND(concurrency-mt-unsafe)
}

void PrepareWorkerProcess() {
  // A service manager may signal every process at once; the front end drains, then ends this one.
  (void)std::signal(SIGTERM, SIG_IGN);
  (void)std::signal(SIGINT, SIG_IGN);
  (void)std::signal(SIGHUP, SIG_IGN);
  (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);  // What a handler prints goes to the log.
  for (const int fd : {kControlFd, kChannelFd, kGateSignalFd, kUnpackListFd}) {
    fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
}

// MPS clients do not take turns with each other, or with their server.
std::uint32_t CountOthers(const Neighbours& neighbours, bool mps) {
  const auto processes = neighbours.List().value_or(std::vector<GpuProcess>());
  const auto count = [&](GpuProcess::Role role) {
    return std::ranges::count(processes, role, &GpuProcess::role);
  };
  const auto plain = count(GpuProcess::Role::kPlain);
  // In a container the MPS server's name is hidden, and it passes for a plain process.
  const bool hidden_server = count(GpuProcess::Role::kMpsServer) == 0;
  const auto others =
      mps ? plain - (hidden_server ? 1 : 0) : plain - 1 + count(GpuProcess::Role::kMpsClient);
  return static_cast<std::uint32_t>(std::max<std::int64_t>(others, 0));
}

std::optional<Neighbours> WatchNeighbours(WorkerReport& report) {
  if (report.device.kind != DeviceKind::kCuda) return std::nullopt;
  absl::StatusOr<Neighbours> neighbours =
      Neighbours::Open(report.device.pci_bus_id, report.device.index);
  const absl::Status works = neighbours.ok() ? neighbours->List().status() : neighbours.status();
  if (works.ok()) return *std::move(neighbours);
  report.device.notes.push_back(
      Cat("other processes on the GPU will go unnoticed: ", works.message()));
  return std::nullopt;
}

// Until the control socket closes.
void ServeCommands(Worker& worker, const Channel& channel,
                   const std::optional<Neighbours>& neighbours) {
  for (std::uint64_t periods = 1;; ++periods) {
    if (!WaitReadable(kControlFd, Clock::now() + kMonitorPeriod)) {
      if (neighbours)
        channel.header().others = CountOthers(*neighbours, worker.report().device.mps);
      if (periods % kPeriodsPerMemoryReading == 0) worker.PublishMemoryUse();
      continue;
    }
    const absl::StatusOr<ModelCommand> command =
        ReceiveCommand(kControlFd, Clock::now() + kSetupLimit);
    if (!command.ok() || !SendReply(kControlFd, worker.Execute(*command)).ok()) return;
  }
}

int RefuseToStart(const absl::Status& cause) {
  SendReport(kControlFd, cause).IgnoreError();
  return EXIT_FAILURE;
}

int RunWorker() {
  PrepareWorkerProcess();
  const absl::StatusOr<WorkerSetup> setup = ReceiveSetup(kControlFd, Clock::now() + kSetupLimit);
  if (!setup.ok()) {
    std::cerr << "laneway-worker is started by `laneway serve`: " << setup.status().message()
              << '\n';
    return EXIT_FAILURE;
  }
  SetLibraryDefaults(setup->isolation);
  // An MPS client that ends with a warm-up in flight can hang the other clients.
  static std::atomic<bool> ends_in_order = PlanOf(setup->isolation).mps();
  // It is never unmapped, since the heartbeat and a crash write to it until the very end.
  static const auto& channel = *new absl::StatusOr<Channel>(
      Channel::Attach(Fd(kChannelFd), setup->lanes.size(), setup->slot_bytes));
  if (!channel.ok()) return RefuseToStart(channel.status());
  ReportCrashes(channel->header());
  StartHeartbeat(channel->header(), [] { return ends_in_order.load(); });
  const auto gates = GateSignal::Attach(Fd(kGateSignalFd));
  if (!gates.ok()) return RefuseToStart(gates.status());
  const auto worker = Worker::Start(
      {.setup = *setup,
       .builtin_dir = ExecutablePath().parent_path(),
       .on_fault = [](const absl::Status& fault) { ExitAfterFault(channel->header(), fault); },
       .abandoned = [] { return IsOrphaned(Duration::zero()); }},
      *channel, *gates);
  if (!worker.ok()) return RefuseToStart(worker.status());
  ends_in_order = true;
  WorkerReport report = (*worker)->report();
  const std::optional<Neighbours> neighbours =
      setup->watch_neighbours ? WatchNeighbours(report) : std::nullopt;
  if (!SendReport(kControlFd, report).ok()) return EXIT_FAILURE;
  ServeCommands(**worker, *channel, neighbours);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace laneway

int main() { return laneway::RunWorker(); }

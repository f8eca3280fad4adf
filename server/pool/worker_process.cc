#include "server/pool/worker_process.h"

#include <poll.h>
#include <unistd.h>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"
#include "server/schedule/classifier.h"

namespace laneway {
namespace {

constexpr std::chrono::milliseconds kLoadLimit = std::chrono::minutes(10);

enum class Heard : std::uint8_t { kNothing, kWorker, kInterrupt };

// A `limit` below zero is none.
Heard Listen(int socket, int interrupt, std::chrono::milliseconds limit) {
  std::array<pollfd, 2> fds = {{{socket, POLLIN, 0}, {interrupt, POLLIN, 0}}};
  if (TEMP_FAILURE_RETRY(poll(fds.data(), fds.size(), static_cast<int>(limit.count()))) == 0) {
    return Heard::kNothing;
  }
  return fds[1].revents != 0 ? Heard::kInterrupt : Heard::kWorker;
}

}  // namespace

WorkerSetup SetupFor(const ServerState& state) {
  const Config& config = state.config;
  WorkerSetup setup{.device = config.device,
                    .isolation = config.isolation,
                    .polling = state.polling,
                    .slot_bytes = config.max_message};
  for (const LaneConfig& lane : config.lanes) {
    setup.lanes.push_back({lane.name, lane.gpu_share, lane.origin});
  }
  for (std::size_t i = 0; i < config.models.size(); ++i) {
    ModelSetup& model =
        setup.models.emplace_back(ModelSetup{config.models[i].spec, config.models[i].origin});
    for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
      if (!IsRoutedTo(config, i, lane)) model.seldom_in.push_back(lane);
    }
  }
  return setup;
}

absl::StatusOr<WorkerProcess> WorkerProcess::Start(const WorkerSetup& setup,
                                                   const Channel& channel) {
  LANEWAY_ASSIGN_OR_RETURN(auto sockets, SocketPair());
  const auto program = ExecutablePath().parent_path().parent_path() / "lib/laneway/laneway-worker";
  LANEWAY_ASSIGN_OR_RETURN(ChildProcess process,
                           ChildProcess::Start({.arguments = {program},
                                                // What a handler prints belongs with the logs.
                                                .fds = {{sockets.second.get(), kControlFd},
                                                        {channel.fd(), kChannelFd},
                                                        {STDERR_FILENO, STDOUT_FILENO}}}));
  sockets.second = Fd();
  WorkerProcess worker(std::move(process), std::move(sockets.first));
  if (!SendSetup(worker.socket_.get(), setup).ok()) return worker.Mourn();
  return worker;
}

absl::StatusOr<WorkerReport> WorkerProcess::AwaitReport(int interrupt) {
  const Heard heard = Listen(socket_.get(), interrupt, kLoadLimit);
  if (heard == Heard::kInterrupt) return absl::CancelledError("stopped while loading");
  if (heard == Heard::kNothing) {
    return absl::DeadlineExceededError(
        Cat("the worker had not loaded its models after ", FormatDuration(kLoadLimit)));
  }
  auto report = ReceiveReport(socket_.get(), Clock::now() + std::chrono::seconds(10));
  if (absl::IsAborted(report.status())) return WithContext(Mourn(), "while loading");
  return report;
}

absl::Status WorkerProcess::AwaitLoss(int interrupt) {
  const Heard heard = Listen(socket_.get(), interrupt, std::chrono::milliseconds(-1));
  return heard == Heard::kInterrupt ? absl::OkStatus() : Mourn();
}

void WorkerProcess::Stop(Duration grace) {
  socket_ = Fd();
  process_.Reap(grace).IgnoreError();
}

absl::Status WorkerProcess::Mourn() {
  const absl::Status end = process_.Reap(std::chrono::seconds(5));
  return absl::UnavailableError(Cat("the worker ", end.ok() ? "exited" : end.message()));
}

}  // namespace laneway

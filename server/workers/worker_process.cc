#include "server/workers/worker_process.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "core/base/cores.h"
#include "core/base/environment.h"
#include "core/base/isolation_plan.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/ipc/gate_environment.h"
#include "core/ipc/unpack_list.h"
#include "server/models/catalog.h"
#include "server/workers/host_memory.h"

namespace laneway {
namespace {

// For a frame that does not fit the socket's buffer, or that has begun to arrive.
constexpr Duration kFrameLimit = std::chrono::seconds(10);

bool RunsPython(const WorkerSetup& setup) {
  return !setup.models.empty() && setup.models.front().spec.has_own_process();
}

std::vector<std::string> PythonCommand(const ModelSpec& model) {
  // The `laneway` command that pip installs sets this to its own interpreter.
  const std::string installed = EnvironmentVariable("LANEWAY_PYTHON");
  const std::string usual = installed.empty() ? "python3" : installed;
  return {model.python.empty() ? usual : model.python, "-u", PrivateProgram("python"),
          PrivateProgram("python-worker.so"), model.file};
}

// Removes the folders that a worker has listed, once it is gone.
class UnpackedFolders {
 public:
  explicit UnpackedFolders(Fd list) : list_(std::move(list)) {}
  UnpackedFolders(const UnpackedFolders&) = delete;
  UnpackedFolders& operator=(const UnpackedFolders&) = delete;
  ~UnpackedFolders() {
    const std::string_view parent = kUnpackTemplate.substr(0, kUnpackTemplate.find('X'));
    const std::string list = Contents(list_);
    for (const auto entry : absl::StrSplit(list, absl::ByLength(kUnpackTemplate.size()))) {
      const std::string path(entry);
      if (path.size() != kUnpackTemplate.size() || !path.starts_with(parent) ||
          !std::ranges::all_of(path.substr(parent.size()), absl::ascii_isalnum)) {
        return;
      }
      std::error_code gone;
      std::filesystem::remove_all(path, gone);
    }
  }

 private:
  Fd list_;
};

class ChildWorker final : public WorkerProcess {
 public:
  ChildWorker(ChildProcess process, Fd socket, Fd unpack_list, WorkerSetup setup,
              const Channel& channel, const MpsDaemon* daemon)
      : unpacked_(std::move(unpack_list)),
        process_(std::move(process)),
        socket_(std::move(socket)),
        setup_(std::move(setup)),
        channel_(channel),
        daemon_(daemon) {
    constexpr timeval kSendLimit{.tv_sec = kFrameLimit / std::chrono::seconds(1)};
    setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &kSendLimit, sizeof kSendLimit);
    SendSetup(socket_.get(), setup_).IgnoreError();  // It fails only if the worker is gone.
  }

  [[nodiscard]] int pid() const override { return process_.pid(); }
  [[nodiscard]] int socket() const override { return socket_.get(); }

  // A child that a handler forked could keep the socket open.
  [[nodiscard]] bool IsGone() const override {
    pollfd control{.fd = socket(), .events = POLLRDHUP};
    return poll(&control, 1, 0) > 0 || process_.Wait(Duration::zero());
  }

  [[nodiscard]] bool IsBeingDebugged() const override {
    return ProcNumber(Cat(pid(), "/status"), "TracerPid").value_or(0) != 0;
  }

  [[nodiscard]] bool HostHasRoomForCopy() const override {
    const std::uint64_t own = ResidentBytes(pid());
    return HostHasRoomFor(own, own + ResidentBytes(getpid()));
  }

  std::optional<absl::StatusOr<WorkerReport>> TakeReport() override {
    if (!WaitReadable(socket(), TimePoint())) return std::nullopt;
    return ReadReport();
  }

  std::optional<absl::StatusOr<ModelReport>> TakeReply() override {
    if (!WaitReadable(socket(), TimePoint())) return std::nullopt;
    absl::StatusOr<ModelReport> reply = ReceiveReply(socket(), Clock::now() + kFrameLimit);
    if (reply.ok()) ShowReshapes(commanded_, *reply);
    return reply;
  }

  void Send(const ModelCommand& command) override {
    commanded_ = command.model.spec;
    SendCommand(socket(), command).IgnoreError();
  }

  void Dismiss() override { socket_ = Fd(); }

  void Kill() override {
    if (std::exchange(killed_, true)) return;
    // Killing an MPS client with work in flight can hang the others.
    const absl::Status ended = daemon_ != nullptr ? daemon_->EndClient(pid()) : absl::OkStatus();
    if (!ended.ok()) {
      spdlog::error("killing a worker that the MPS daemon did not end: {}", Cat(ended.message()));
    }
    process_.Signal(SIGKILL);
  }

  [[nodiscard]] std::optional<Exit> AnnouncedExit() const override {
    const ChannelHeader& header = channel_.header();
    if (const int signal = header.fatal_signal; signal > 0 && signal < NSIG) {
      const std::size_t lane = header.crashed_lane;
      // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread.
      return Exit{
          .how = Cat("the worker was killed by signal ", signal, " (", strsignal(signal), ')'),
          .lane = lane != 0 ? std::optional(lane - 1) : std::nullopt};
    }
    const auto& text = header.exit_reason;
    const std::string reason = OneLine({text.data(), strnlen(text.data(), text.size())});
    if (reason.empty()) return std::nullopt;
    return Exit{.how = "the worker stopped: " + reason, .faulted = true};
  }

  std::optional<Exit> Reap() override {
    if (!process_.Wait(Duration::zero())) return std::nullopt;
    // A Python model's children are in its process group, whose number the unreaped process holds.
    if (RunsPython(setup_)) kill(-pid(), SIGKILL);
    const bool from_outside =
        !killed_ && process_.ExitStatus() == ChildProcess::kSignalled + SIGKILL;
    const absl::Status end = process_.Reap(Duration::zero());
    return AnnouncedExit().value_or(
        Exit{Cat("the worker ", end.ok() ? "exited" : end.message()), from_outside});
  }

 private:
  [[nodiscard]] absl::StatusOr<WorkerReport> ReadReport() const {
    LANEWAY_ASSIGN_OR_RETURN(WorkerReport report,
                             ReceiveReport(socket(), Clock::now() + kFrameLimit));
    for (std::size_t i = 0; i < std::min(report.models.size(), setup_.models.size()); ++i) {
      ShowReshapes(setup_.models[i].spec, report.models[i]);
    }
    LANEWAY_RETURN_IF_ERROR(CheckReport(report, setup_));
    if (daemon_ != nullptr && report.device.kind == DeviceKind::kCuda && !report.device.mps) {
      return absl::FailedPreconditionError(
          Cat("the worker is no MPS client: CUDA did not reach the daemon in ",
              Quote(daemon_->pipe_directory().native())));
    }
    return report;
  }

  UnpackedFolders unpacked_;  // It outlives the process.
  ChildProcess process_;
  Fd socket_;
  const WorkerSetup setup_;
  ModelSpec commanded_;  // The model of the latest command.
  const Channel& channel_;
  const MpsDaemon* daemon_;
  bool killed_ = false;
};

// A pool with a thread for every core waits, at each operator, for the one that shares its core
// with a spinning thread. PyTorch, OpenBLAS and MKL all read this variable.
void LeaveCoresForPolling(ChildProcess::Options& options) {
  constexpr const char* kThreads = "OMP_NUM_THREADS";
  if (std::getenv(kThreads) != nullptr) return;  // NOLINT(concurrency-mt-unsafe): none sets it.
  options.environment[kThreads] = Cat(std::max(UsableCores() / 2, 1));
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> ProcessLauncher::Launch(
    const WorkerSetup& setup, const Channel& channel, const std::optional<MpsClient>& client) {
  const bool python = RunsPython(setup);
  ChildProcess::Options options{
      .arguments = python ? PythonCommand(setup.models.front().spec)
                          : std::vector<std::string>{PrivateProgram("laneway-worker")}};
  options.environment["ORT_DISABLE_TELEMETRY"] = "1";  // ONNX Runtime reads it as it loads.
  if (python) options.environment["LANEWAY_LOG"] = LogFormatName(config_.service.log);
  if (python && config_.polling == true) LeaveCoresForPolling(options);
  if (client && daemon_) {
    LANEWAY_RETURN_IF_ERROR(daemon_->Revive());
  } else if (const auto& pipes = config_.mps_pipe_directory; client) {
    LANEWAY_ASSIGN_OR_RETURN(
        daemon_, pipes ? MpsDaemon::Join(*pipes) : MpsDaemon::Share(config_.device.index));
  }
  WorkerSetup sent = setup;
  if (client && daemon_) {
    daemon_->Admit(*client, options);
    sent.device.index = daemon_->ClientDevice(setup.device.index);
  }
  const IsolationPlan plan = PlanOf(setup.isolation);
  if (plan.timesliced() || (python && plan.mps())) KeepFromMps(options);
  AddGates(setup, options);
  // The last worker may have written there. The standby, which serves only the first lane, starts
  // while the gates are in use.
  if (!plan.workers_per_lane() && setup.lanes.back().served && !python) gates_.Clear();
  LANEWAY_ASSIGN_OR_RETURN(auto sockets, SocketPair());
  LANEWAY_ASSIGN_OR_RETURN(Fd unpack_list, MemoryFile());
  // What a handler prints belongs with the logs.
  options.fds.insert(options.fds.end(), {{sockets.second.get(), kControlFd},
                                         {channel.fd(), kChannelFd},
                                         {gates_.fd(), kGateSignalFd},
                                         {unpack_list.get(), kUnpackListFd},
                                         {STDERR_FILENO, STDOUT_FILENO}});
  std::pair<Fd, Fd> calls;
  if (python && setup.models.front().spec.triton && serve_calls_) {
    LANEWAY_ASSIGN_OR_RETURN(calls, SocketPair());
    options.fds.emplace_back(calls.second.get(), kModelCallsFd);
    serve_calls_(std::move(calls.first));
  }
  LANEWAY_ASSIGN_OR_RETURN(ChildProcess process, ChildProcess::Start(options));
  sockets.second = Fd();
  return std::make_unique<ChildWorker>(std::move(process), std::move(sockets.first),
                                       std::move(unpack_list), sent, channel,
                                       client && daemon_ ? &*daemon_ : nullptr);
}

void ProcessLauncher::AddGates(const WorkerSetup& setup, ChildProcess::Options& options) const {
  const IsolationPlan plan = PlanOf(setup.isolation);
  if (gate_socket_.empty() || setup.lanes.size() == 1 || !HasLaunchGates() ||
      !(plan.pausing || plan.workers_per_lane())) {
    return;
  }
  const auto add = [&](GatedRole role, std::size_t lane) {
    AddGateEnvironment(options, gate_socket_, role, lane != 0 ? setup.lanes[lane].name : "");
  };
  const auto served = static_cast<std::size_t>(
      std::ranges::find_if(setup.lanes, &LaneSetup::served) - setup.lanes.begin());
  if (RunsPython(setup)) {
    // The process names each batch's lane. Its children cannot, so they take its most urgent.
    add(GatedRole::kModel, setup.models.front().FirstRoutedLane());
  } else if (plan.workers_per_lane()) {
    if (served != 0 && served < setup.lanes.size()) add(GatedRole::kLaneWorker, served);
  } else if (setup.beside_model_processes && setup.lanes.back().served) {
    add(GatedRole::kSharedWorker, setup.lanes.size() - 1);
  }
}

std::string ProcessLauncher::ExplainDeviceFailure() const {
  const std::string log = daemon_ ? daemon_->Explain() : "";
  return log.empty() ? "" : "; the daemon's log says: " + log;
}

}  // namespace laneway

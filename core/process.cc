#include "core/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/status.h"
#include "core/text.h"

namespace laneway {

Fd::~Fd() {
  if (valid()) close(fd_);
}

absl::StatusOr<std::pair<Fd, Fd>> SocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("cannot make a socket pair");
  }
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

bool WaitReadable(int fd, TimePoint deadline) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(&wanted, 1, static_cast<int>(std::clamp<std::int64_t>(left, 0, 60'000))) > 0) {
      return true;
    }
    if (Clock::now() >= deadline) return false;
  }
}

absl::StatusOr<ChildProcess> ChildProcess::Start(const Options& options) {
  // Copies with high numbers, so that placing one descriptor cannot overwrite the next.
  constexpr int kAboveTargets = 32;
  std::vector<Fd> copies;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [ours, theirs] : options.fds) {
    copies.emplace_back(fcntl(ours, F_DUPFD_CLOEXEC, kAboveTargets));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

  std::vector<std::string> arguments = options.arguments;
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  pid_t pid = -1;
  const int error = posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return ChildProcess(pid);
  errno = error;
  return SystemError(Cat("cannot start ", Quote(arguments.front())));
}

ChildProcess::~ChildProcess() { Reap(Duration::zero()).IgnoreError(); }

void ChildProcess::Signal(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

absl::Status ChildProcess::Reap(Duration grace) {
  if (pid_ <= 0) return absl::OkStatus();
  int status = 0;
  for (const TimePoint deadline = Clock::now() + grace; waitpid(pid_, &status, WNOHANG) == 0;) {
    if (Clock::now() >= deadline) Signal(SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  pid_ = -1;
  if (WIFSIGNALED(status)) {
    return absl::UnavailableError(
        Cat("was killed by signal ", WTERMSIG(status), " (", sigdescr_np(WTERMSIG(status)), ")"));
  }
  if (WEXITSTATUS(status) == 0) return absl::OkStatus();
  return absl::UnavailableError(Cat("exited with status ", WEXITSTATUS(status)));
}

void NameThisThread(const std::string& name) { prctl(PR_SET_NAME, name.c_str()); }

std::filesystem::path ExecutablePath() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace laneway

#include "core/base/process.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

constexpr std::chrono::milliseconds kExitPoll(2);

std::vector<char*> NullTerminated(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> EnvironmentFor(const ChildProcess::Options& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!options.environment.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(Cat(name, "=", *value));
  }
  return entries;
}

}  // namespace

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
  int above_targets = 0;
  for (const auto& [ours, theirs] : options.fds)
    above_targets = std::max(above_targets, theirs + 1);
  std::vector<Fd> copies;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [ours, theirs] : options.fds) {
    copies.emplace_back(fcntl(ours, F_DUPFD_CLOEXEC, above_targets));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | (options.detached ? POSIX_SPAWN_SETSID : 0));

  std::vector<std::string> arguments = options.arguments;
  std::vector<std::string> environment = EnvironmentFor(options);
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, arguments.front().c_str(), &actions, &attributes,
                   NullTerminated(arguments).data(), NullTerminated(environment).data());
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

bool ChildProcess::Wait(Duration limit) const {
  const TimePoint start = Clock::now();
  while (pid_ > 0 && !ExitStatus()) {
    if (Clock::now() - start >= limit) return false;
    std::this_thread::sleep_for(kExitPoll);
  }
  return true;
}

std::optional<int> ChildProcess::ExitStatus() const {
  if (pid_ <= 0) return std::nullopt;
  siginfo_t end{};
  // Where SIGCHLD is ignored, the system reaps the child and keeps no status.
  if (waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT) != 0) return 0;
  if (end.si_pid == 0) return std::nullopt;
  return end.si_code == CLD_EXITED ? end.si_status : kSignalled + end.si_status;
}

absl::Status ChildProcess::Reap(Duration grace) {
  if (pid_ <= 0) return absl::OkStatus();
  int status = 0;
  for (const TimePoint deadline = Clock::now() + grace; waitpid(pid_, &status, WNOHANG) == 0;) {
    if (Clock::now() >= deadline) Signal(SIGKILL);
    std::this_thread::sleep_for(kExitPoll);
  }
  pid_ = -1;
  if (WIFSIGNALED(status)) {
    return absl::UnavailableError(
        Cat("was killed by signal ", WTERMSIG(status), " (", sigdescr_np(WTERMSIG(status)), ")"));
  }
  if (WEXITSTATUS(status) == 0) return absl::OkStatus();
  return absl::UnavailableError(Cat("exited with status ", WEXITSTATUS(status)));
}

std::vector<pid_t> Descendants(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry.path().filename().string(), &pid)) continue;
    // "pid (name) state parent ...", and the name may hold anything.
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line, '\0');
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent && state != 'Z') children.emplace(parent, pid);
  }
  std::vector<pid_t> family = {ancestor};
  for (std::size_t i = 0; i < family.size(); ++i) {
    while (const auto child = children.extract(family[i])) family.push_back(child.mapped());
  }
  family.erase(family.begin());
  return family;
}

absl::StatusOr<Fd> MemoryFile(std::string_view text) {
  Fd file(memfd_create("laneway-text", MFD_CLOEXEC));
  if (!file.valid()) return SystemError("cannot make a file in memory");
  for (off_t filled = 0; !text.empty();) {
    const ssize_t written = pwrite(file.get(), text.data(), text.size(), filled);
    if (written < 0) return SystemError("cannot fill a file in memory");
    text.remove_prefix(static_cast<std::size_t>(written));
    filled += written;
  }
  return file;
}

absl::StatusOr<Fd> SealedMemoryFile(const char* name, std::size_t bytes) {
  Fd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError("cannot make the worker's shared memory");
  }
  return fd;
}

std::string Contents(const Fd& file) {
  std::string text;
  std::array<char, 4096> block{};
  for (;;) {
    const ssize_t got = pread(file.get(), block.data(), block.size(), std::ssize(text));
    if (got <= 0) return text;
    text.append(block.data(), got);
  }
}

void NameThisThread(const std::string& name) { prctl(PR_SET_NAME, name.c_str()); }

std::filesystem::path ExecutablePath() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::filesystem::path PrivateProgram(std::string_view name) {
  return ExecutablePath().parent_path().parent_path() / "lib/laneway" / name;
}

}  // namespace laneway

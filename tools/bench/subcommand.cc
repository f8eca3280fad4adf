#include "tools/bench/subcommand.h"

#include <absl/strings/str_split.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "core/base/mapped_file.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "tools/bench/interrupt.h"

namespace laneway::bench {
namespace {

constexpr std::chrono::seconds kTimeToStop{30};
constexpr std::ptrdiff_t kLogLinesShown = 30;

}  // namespace

absl::StatusOr<std::unique_ptr<Subcommand>> Subcommand::Start(
    std::string name, std::vector<std::string> arguments, std::vector<std::pair<int, int>> fds) {
  arguments.insert(arguments.begin(), ExecutablePath());
  return Launch(std::move(name), {std::move(arguments), std::move(fds)});
}

absl::StatusOr<std::unique_ptr<Subcommand>> Subcommand::StartOutside(
    std::string name, std::vector<std::string> arguments) {
  LANEWAY_ASSIGN_OR_RETURN(
      auto started,
      Launch(std::move(name), {std::move(arguments), {}, {{"PYTHONUNBUFFERED", "1"}}}));
  started->outside_ = true;
  return started;
}

absl::StatusOr<std::unique_ptr<Subcommand>> Subcommand::Launch(std::string name,
                                                               ChildProcess::Options options) {
  LANEWAY_ASSIGN_OR_RETURN(auto ends, SocketPair());
  LANEWAY_ASSIGN_OR_RETURN(Fd log, MemoryFile());
  options.fds.insert(options.fds.end(), {{ends.second.get(), STDIN_FILENO},
                                         {ends.second.get(), STDOUT_FILENO},
                                         {log.get(), STDERR_FILENO}});
  LANEWAY_ASSIGN_OR_RETURN(ChildProcess process, ChildProcess::Start(options));
  return std::make_unique<Subcommand>(std::move(name), std::move(process), std::move(ends.first),
                                      std::move(log));
}

Subcommand::Subcommand(std::string name, ChildProcess process, Fd socket, Fd log)
    : name_(std::move(name)),
      process_(std::move(process)),
      socket_(std::move(socket)),
      log_(std::move(log)) {}

Subcommand::~Subcommand() { Stop().IgnoreError(); }

bool Subcommand::Read(Duration wait) {
  if (!WaitReadable(socket_.get(), Clock::now() + wait)) return true;
  std::array<char, 65536> buffer{};
  const ssize_t size = read(socket_.get(), buffer.data(), buffer.size());
  if (size > 0) unread_.append(buffer.data(), static_cast<std::size_t>(size));
  return size > 0;
}

absl::StatusOr<std::string> Subcommand::AwaitOutput() {
  while (Read(kMaxSleep)) LANEWAY_RETURN_IF_ERROR(Interruption());
  const absl::Status ending = process_.Reap(kTimeToStop);
  if (!ending.ok()) return Failure(std::string(ending.message()));
  return std::exchange(unread_, {});
}

absl::StatusOr<std::string> Subcommand::AwaitLine(std::string_view prefix, Duration timeout) {
  for (const TimePoint deadline = Clock::now() + timeout; Clock::now() < deadline;) {
    LANEWAY_RETURN_IF_ERROR(Interruption());
    if (const std::size_t end = unread_.find('\n'); end != std::string::npos) {
      const std::string line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      if (line.starts_with(prefix)) return line.substr(prefix.size());
    } else if (!Read(kMaxSleep)) {
      const absl::Status ending = process_.Reap(kTimeToStop);
      return Failure(ending.ok() ? "ended early" : std::string(ending.message()));
    }
  }
  return Failure(Cat("did not answer in ", ToSeconds(timeout), " s"));
}

void Subcommand::CloseInput() const { shutdown(socket_.get(), SHUT_WR); }

absl::Status Subcommand::Stop() {
  if (outside_ && process_.pid() > 0) {
    // It leads a process group. Its output ends once all of that has left the GPU.
    kill(-process_.pid(), SIGTERM);
    for (const TimePoint end = Clock::now() + kTimeToStop; Clock::now() < end && Read(kMaxSleep);) {
      unread_.clear();
    }
    kill(-process_.pid(), SIGKILL);
  }
  process_.Signal(SIGTERM);
  const absl::Status ending = process_.Reap(kTimeToStop);
  return ending.ok() ? ending : Failure(std::string(ending.message()));
}

absl::Status Subcommand::Failure(std::string_view what) const {
  std::string text = Cat(name_, ' ', what);
  if (const absl::StatusOr<MappedFile> log = MappedFile::Share(log_.get()); log.ok()) {
    const std::vector<std::string> lines =
        absl::StrSplit(std::string(log->view()), '\n', absl::SkipEmpty());
    const std::ptrdiff_t skipped = std::max<std::ptrdiff_t>(0, std::ssize(lines) - kLogLinesShown);
    for (auto line = lines.begin() + skipped; line != lines.end(); ++line) {
      text += "\n  " + OneLine(*line);
    }
  }
  return absl::UnavailableError(text);
}

}  // namespace laneway::bench

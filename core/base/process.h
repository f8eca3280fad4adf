// File descriptors and child processes.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/clock.h"

namespace laneway {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  [[nodiscard]] bool valid() const { return fd_ >= 0; }
  // The caller must close it.
  [[nodiscard]] int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// Two connected, close-on-exec stream sockets.
absl::StatusOr<std::pair<Fd, Fd>> SocketPair();

// True once `fd` has data or is closed at its other end; false when `deadline` passes first.
bool WaitReadable(int fd, TimePoint deadline);

// Owns a child process, and kills and reaps it when destroyed.
class ChildProcess {
 public:
  static constexpr int kSignalled = 128;

  struct Options {
    std::vector<std::string> arguments;    // The program first: a path, or a name on PATH.
    std::vector<std::pair<int, int>> fds;  // {ours, its number in the child}
    // Changes to our environment. A name with no value is removed.
    std::map<std::string, std::optional<std::string>> environment;
    // From the terminal, so that Ctrl-C reaches only the parent, which ends its children in order.
    bool detached = true;
  };

  // The child starts with no signal blocked. NOT_FOUND means that there is no such program.
  static absl::StatusOr<ChildProcess> Start(const Options& options);

  ChildProcess(ChildProcess&& other) noexcept : pid_(std::exchange(other.pid_, -1)) {}
  ChildProcess& operator=(ChildProcess&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~ChildProcess();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void Signal(int signal) const;

  // Whether the child ended within `limit`. It is not killed, and keeps its pid until Reap.
  [[nodiscard]] bool Wait(Duration limit) const;

  // As a shell gives it, with kSignalled + N for signal N. Empty while it runs, and after Reap.
  [[nodiscard]] std::optional<int> ExitStatus() const;

  // Waits for the child to end, and kills it after `grace`. OK means exit status 0; an error reads
  // "exited with status 3" or "was killed by signal 11 (Segmentation fault)".
  absl::Status Reap(Duration grace);

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

// The living children of `ancestor`, their children, and so on.
std::vector<pid_t> Descendants(pid_t ancestor);

// A file in memory that holds `text`, to be read from its start: a child's input or output.
absl::StatusOr<Fd> MemoryFile(std::string_view text = {});

// Zeroed memory to share with a child. It is sealed, so that a broken child cannot shrink it and
// make our reads fault.
absl::StatusOr<Fd> SealedMemoryFile(const char* name, std::size_t bytes);

// All that a file holds, wherever its position is.
std::string Contents(const Fd& file);

// The name that top and profilers show; Linux keeps 15 bytes of it.
void NameThisThread(const std::string& name);

// The running program.
std::filesystem::path ExecutablePath();

// One of the programs that `laneway` starts, in lib/laneway/.
std::filesystem::path PrivateProgram(std::string_view name);

}  // namespace laneway

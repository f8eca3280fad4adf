// File descriptors and child processes.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/clock.h"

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
  struct Options {
    std::vector<std::string> arguments;    // The program's path first.
    std::vector<std::pair<int, int>> fds;  // {ours, its number in the child}
  };

  // The child starts with no signal blocked, and detached from the terminal, so that Ctrl-C
  // reaches only the parent, which ends its children in order.
  static absl::StatusOr<ChildProcess> Start(const Options& options);

  ChildProcess(ChildProcess&& other) noexcept : pid_(std::exchange(other.pid_, -1)) {}
  ChildProcess& operator=(ChildProcess&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~ChildProcess();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void Signal(int signal) const;

  // Waits for the child to end, and kills it after `grace`. OK means exit status 0; an error reads
  // "exited with status 3" or "was killed by signal 11 (Segmentation fault)".
  absl::Status Reap(Duration grace);

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

// The name that top and profilers show; Linux keeps 15 bytes of it.
void NameThisThread(const std::string& name);

// The running program.
std::filesystem::path ExecutablePath();

}  // namespace laneway

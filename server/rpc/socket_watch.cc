#include "server/rpc/socket_watch.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <span>

#include "core/clock.h"

namespace laneway {
namespace {

constexpr std::size_t kLargeTransfer = std::size_t{64} << 10U;
constexpr Duration kStaysSlow = std::chrono::milliseconds(200);

thread_local const std::function<void()>* this_threads_watcher = nullptr;

// Sockets that share an entry only cause each other needless calls of the watcher.
std::atomic<TimePoint>& SlowUntil(int fd) {
  static constinit std::array<std::atomic<TimePoint>, 4096> until{};
  return until.at(static_cast<std::size_t>(fd) % until.size());
}

std::size_t CapacityOf(const msghdr& message) {
  std::size_t bytes = 0;
  for (const iovec& part : std::span(message.msg_iov, message.msg_iovlen)) bytes += part.iov_len;
  return bytes;
}

// Notes that `bytes` move on a socket, and tells the watcher if it is a slow one.
bool NoteTransfer(int fd, std::size_t bytes) {
  const TimePoint now = Clock::now();
  if (bytes >= kLargeTransfer) SlowUntil(fd).store(now + kStaysSlow, std::memory_order_relaxed);
  const bool slow = now < SlowUntil(fd).load(std::memory_order_relaxed);
  if (slow && this_threads_watcher != nullptr) (*this_threads_watcher)();
  return slow;
}

}  // namespace

SocketWatch::SocketWatch(std::function<void()> on_slow) : on_slow_(std::move(on_slow)) {
  this_threads_watcher = &on_slow_;
}

SocketWatch::~SocketWatch() { this_threads_watcher = nullptr; }

}  // namespace laneway

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" ssize_t recvmsg(int fd, msghdr* message, int flags) {
  if (laneway::this_threads_watcher == nullptr) return syscall(SYS_recvmsg, fd, message, flags);
  // A connection of small messages reads into small buffers, and is spared the question.
  if (int waiting = 0; !laneway::NoteTransfer(fd, 0) &&
                       laneway::CapacityOf(*message) > laneway::kLargeTransfer &&
                       ioctl(fd, FIONREAD, &waiting) == 0) {
    laneway::NoteTransfer(fd, static_cast<std::size_t>(waiting));
  }
  const ssize_t received = syscall(SYS_recvmsg, fd, message, flags);
  if (received > 0) laneway::NoteTransfer(fd, static_cast<std::size_t>(received));
  return received;
}

extern "C" ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  laneway::NoteTransfer(fd, laneway::CapacityOf(*message));
  return syscall(SYS_sendmsg, fd, message, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

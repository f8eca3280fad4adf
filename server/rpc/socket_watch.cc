#include "server/rpc/socket_watch.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <optional>
#include <span>
#include <vector>

#include "core/clock.h"

namespace laneway {
namespace {

constexpr std::size_t kLargeTransfer = std::size_t{64} << 10U;
constexpr std::size_t kSmallRequest = std::size_t{8} << 10U;
constexpr std::size_t kLeastReply = 64;  // A smaller write is only flow control.
constexpr Duration kStaysSlow = std::chrono::milliseconds(200);

thread_local const std::function<void()>* this_threads_watcher = nullptr;
thread_local std::optional<int> writes_since_hold;
thread_local std::vector<int> held_sockets;
std::atomic<SocketOwner*> socket_owner = nullptr;
std::atomic<bool> under_pressure = false;

struct SocketNotes {
  std::atomic<TimePoint> slow_until;
  std::atomic<std::size_t> small_writes;  // Since the last read.
  std::atomic<std::uint64_t> unclaimed;
};

// There are more entries than connections.max allows. Pages that no socket uses take no memory.
SocketNotes& NotesOn(int fd) {
  static constinit std::array<SocketNotes, 65536> notes{};
  return notes.at(static_cast<std::size_t>(fd) % notes.size());
}

// A client may answer each reply with another request, and many small ones are no large message.
std::size_t BeyondSmallRequests(int fd, std::size_t bytes) {
  const std::size_t expected =
      NotesOn(fd).small_writes.load(std::memory_order_relaxed) * kSmallRequest;
  return bytes - std::min(bytes, expected);
}

std::size_t CapacityOf(const msghdr& message) {
  std::size_t bytes = 0;
  for (const iovec& part : std::span(message.msg_iov, message.msg_iovlen)) bytes += part.iov_len;
  return bytes;
}

// Notes that `bytes` move on a socket, and tells the watcher if it is a slow one.
bool NoteTransfer(int fd, std::size_t bytes) {
  const TimePoint now = Clock::now();
  if (bytes >= kLargeTransfer)
    NotesOn(fd).slow_until.store(now + kStaysSlow, std::memory_order_relaxed);
  const bool slow = now < NotesOn(fd).slow_until.load(std::memory_order_relaxed);
  if (slow) WarnOfSlowWork();
  return slow;
}

}  // namespace

SocketWatch::SocketWatch(std::function<void()> on_slow) : on_slow_(std::move(on_slow)) {
  this_threads_watcher = &on_slow_;
}

SocketWatch::~SocketWatch() { this_threads_watcher = nullptr; }

void WarnOfSlowWork() {
  if (this_threads_watcher != nullptr) (*this_threads_watcher)();
  ReleaseWrites();
}

void HoldWrites() { writes_since_hold = 0; }

void ReleaseWrites() {
  writes_since_hold.reset();
  // Clearing the option sends what waits. A socket that has closed since has sent it anyway.
  constexpr int kOff = 0;
  for (const int fd : held_sockets) setsockopt(fd, IPPROTO_TCP, TCP_CORK, &kOff, sizeof kOff);
  held_sockets.clear();
}

void SetSocketOwner(SocketOwner* owner) { socket_owner = owner; }

void SetUnderPressure(bool pressed) { under_pressure.store(pressed, std::memory_order_relaxed); }

bool UnderPressure() { return under_pressure.load(std::memory_order_relaxed); }

std::uint64_t UnclaimedOn(int fd) { return NotesOn(fd).unclaimed.load(std::memory_order_relaxed); }

void ClaimOn(int fd, std::uint64_t bytes) {
  std::uint64_t before = UnclaimedOn(fd);
  while (!NotesOn(fd).unclaimed.compare_exchange_weak(before, before - std::min(before, bytes))) {
  }
}

void CutOff(int fd) {
  // Closing it then discards what the kernel holds for a client that does not read.
  constexpr linger kAtOnce{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &kAtOnce, sizeof kAtOnce);
  syscall(SYS_shutdown, fd, SHUT_RDWR);
  // Megabytes may have come already, which gRPC would read before it saw the end.
  syscall(SYS_recvfrom, fd, nullptr, INT_MAX, MSG_TRUNC | MSG_DONTWAIT, nullptr, nullptr);
}

}  // namespace laneway

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" ssize_t recvmsg(int fd, msghdr* message, int flags) {
  // A connection of small messages reads into small buffers, and is spared the question.
  if (int waiting = 0; laneway::this_threads_watcher != nullptr && !laneway::NoteTransfer(fd, 0) &&
                       laneway::CapacityOf(*message) > laneway::kLargeTransfer &&
                       ioctl(fd, FIONREAD, &waiting) == 0) {
    laneway::NoteTransfer(fd, laneway::BeyondSmallRequests(fd, static_cast<std::size_t>(waiting)));
  }
  const ssize_t received = syscall(SYS_recvmsg, fd, message, flags);
  if (received > 0) {
    const auto bytes = static_cast<std::size_t>(received);
    const bool slow = laneway::NoteTransfer(fd, laneway::BeyondSmallRequests(fd, bytes));
    laneway::NotesOn(fd).unclaimed.fetch_add(bytes, std::memory_order_relaxed);
    laneway::SocketOwner* owner = laneway::socket_owner;
    if ((slow || laneway::UnderPressure()) && owner != nullptr) owner->OnTransfer(bytes);
    laneway::NotesOn(fd).small_writes.store(0, std::memory_order_relaxed);
  }
  return received;
}

extern "C" ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  const std::size_t bytes = laneway::CapacityOf(*message);
  if (bytes >= laneway::kLeastReply && bytes < laneway::kLargeTransfer) {
    laneway::NotesOn(fd).small_writes.fetch_add(1, std::memory_order_relaxed);
    laneway::ClaimOn(fd, 8 * laneway::kUntracedMessage);
  }
  laneway::NoteTransfer(fd, bytes);
  if (laneway::writes_since_hold && ++*laneway::writes_since_hold > 2) {
    flags |= MSG_MORE;  // NOLINT(hicpp-signed-bitwise)
    if (std::ranges::count(laneway::held_sockets, fd) == 0) laneway::held_sockets.push_back(fd);
  }
  return syscall(SYS_sendmsg, fd, message, flags);
}

extern "C" int accept4(int listener, sockaddr* peer, socklen_t* size, int flags) {
  laneway::SocketOwner* owner = laneway::socket_owner;
  const auto fd = static_cast<int>(syscall(SYS_accept4, listener, peer, size, flags));
  if (owner == nullptr) return fd;
  if (fd >= 0 && owner->Admit(fd)) return fd;
  if (fd >= 0) {
    close(fd);
    errno = EINTR;  // gRPC asks again.
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    errno = EAGAIN;  // These pass, but would end gRPC's listening for good.
  }
  return -1;
}

extern "C" int shutdown(int fd, int how) noexcept {
  if (laneway::SocketOwner* owner = laneway::socket_owner) owner->Forget(fd);
  return static_cast<int>(syscall(SYS_shutdown, fd, how));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// Tells a thread when gRPC is about to spend a long time on it, moving a large message.
//
// gRPC has no such hook, so socket_watch.cc defines recvmsg and sendmsg for the whole program. They
// make the same system calls as the C library's, and note which sockets carry large messages.
// Timing each step is no substitute: a small message on a slow host takes as long as part of a
// large one on a fast host, and false alarms cost more than the stalls do.
//
// It defines accept4 and shutdown too, which is how gRPC begins and ends each connection.
#pragma once

#include <cstdint>
#include <functional>

namespace laneway {

// Watches the thread that makes it, for as long as it lives.
class SocketWatch {
 public:
  // `on_slow` runs before each read or write of a socket that carries large messages: even a small
  // one may wait for that socket's lock. It runs inside gRPC, so it must be quick and not call
  // gRPC.
  explicit SocketWatch(std::function<void()> on_slow);
  SocketWatch(const SocketWatch&) = delete;
  SocketWatch& operator=(const SocketWatch&) = delete;
  ~SocketWatch();

 private:
  std::function<void()> on_slow_;
};

// Tells this thread's watcher, if it has one, of slow work that is no transfer.
void WarnOfSlowWork();

// From HoldWrites until ReleaseWrites, the kernel collects this thread's writes after the first
// two, and then sends each socket's at once. Sending is most of the cost of a small reply. Slow
// work releases them too.
void HoldWrites();
void ReleaseWrites();

// Hears of every connection that accept4 takes. These run inside gRPC, and must not call it.
class SocketOwner {
 public:
  virtual bool Admit(int fd) = 0;   // If not, it is closed, and gRPC never sees it.
  virtual void Forget(int fd) = 0;  // It is about to close. It may be any socket.
  // Of large transfers, and of every read under pressure.
  virtual void OnTransfer(std::size_t bytes) = 0;

 protected:
  ~SocketOwner() = default;
};

void SetSocketOwner(SocketOwner* owner);  // While no thread polls.

// Finding a call's connection takes an allocation and a lock, which a ModelInfer under this size is
// spared. Each small write to a socket claims enough for several instead.
inline constexpr std::uint64_t kUntracedMessage = std::uint64_t{4} << 10U;

// Whether connections hold so much memory that their accounts are kept in full.
void SetUnderPressure(bool pressed);
bool UnderPressure();

// The bytes read from a socket, less those claimed: about what gRPC holds of unfinished requests.
std::uint64_t UnclaimedOn(int fd);
void ClaimOn(int fd, std::uint64_t bytes);

// Ends a connection as if its client had, without telling the owner.
void CutOff(int fd);

}  // namespace laneway

#include "server/net/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "core/base/status.h"
#include "server/net/listener.h"

namespace laneway {
namespace {

// `name` is getsockname or getpeername.
sockaddr_in AddressOf(const Fd& socket, int (*name)(int, sockaddr*, socklen_t*)) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  name(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

}  // namespace

absl::StatusOr<std::pair<Fd, Fd>> LoopbackPair() {
  // NOLINTNEXTLINE(hicpp-signed-bitwise)
  Fd caller(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!caller.valid()) return SystemError("cannot open a socket");
  const absl::StatusOr<Listener> listener = Listener::Bind({.host = "127.0.0.1"}, "");
  if (!listener.ok()) return absl::UnavailableError("cannot listen on the loopback interface");
  const Fd& listening = listener->sockets().front();
  const sockaddr_in place = AddressOf(listening, getsockname);
  if (connect(caller.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 &&
      errno != EINPROGRESS) {
    return SystemError("cannot connect over the loopback interface");
  }
  WaitReadable(listening.get(), Clock::now() + std::chrono::seconds(1));
  Fd accepted = Listener::AcceptFrom(listening);

  // Another process may have come first, and must not be taken for this one.
  const sockaddr_in own = AddressOf(caller, getsockname);
  const sockaddr_in peer = AddressOf(accepted, getpeername);
  if (!accepted.valid() || peer.sin_port != own.sin_port ||
      peer.sin_addr.s_addr != own.sin_addr.s_addr) {
    return absl::UnavailableError("its connection over the loopback interface did not arrive");
  }
  constexpr int kOn = 1;
  for (const Fd* end : {&accepted, &caller}) {
    setsockopt(end->get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  }
  return std::pair(std::move(accepted), std::move(caller));
}

}  // namespace laneway

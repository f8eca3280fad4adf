#include "server/net/client_socket.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>

#include "core/base/text.h"

namespace laneway {

ClientSocket::ClientSocket(const Fd& accepted, Protocol protocol)
    : fd_(fcntl(accepted.get(), F_DUPFD_CLOEXEC, 0)), protocol_(protocol) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getpeername(fd(), reinterpret_cast<sockaddr*>(&peer), &size) == 0) {
    getnameinfo(reinterpret_cast<sockaddr*>(&peer), size, host.data(), host.size(), port.data(),
                port.size(), NI_NUMERICHOST | NI_NUMERICSERV);  // NOLINT(hicpp-signed-bitwise)
  }
  address_ = Cat(host.data(), ':', port.data());
}

std::uint64_t ClientSocket::BytesRead() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  int waiting = 0;
  getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &size);
  ioctl(fd(), FIONREAD, &waiting);
  const std::uint64_t received = info.tcpi_bytes_received;
  return received - std::min(received, static_cast<std::uint64_t>(waiting));
}

void ClientSocket::SetCorked(bool corked) const {
  const int value = corked ? 1 : 0;
  setsockopt(fd(), IPPROTO_TCP, TCP_CORK, &value, sizeof value);
}

void ClientSocket::CutOff() const {
  // Closing it then discards what the kernel holds for a client that does not read.
  constexpr linger kAtOnce{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &kAtOnce, sizeof kAtOnce);
  shutdown(fd(), SHUT_RDWR);
  // Megabytes may have come already, which gRPC would read before it saw the end.
  recv(fd(), nullptr, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);  // NOLINT(hicpp-signed-bitwise)
}

}  // namespace laneway

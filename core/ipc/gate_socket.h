// The local socket through which gated processes join a server. Like gate_page.h, it needs only the
// standard library.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <string>

namespace laneway {

// In Linux's abstract namespace, so that a killed server leaves no file behind.
class GateAddress {
 public:
  explicit GateAddress(const std::string& name)
      : name_bytes_(name.copy(&address_.sun_path[1], sizeof address_.sun_path - 1)) {}

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t length() const {
    return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name_bytes_);
  }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  std::size_t name_bytes_;
};

inline int OpenGateSocket() {
  return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

// Its uid is no user's if the socket has no peer.
inline ucred PeerOf(int link) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

// Returns the connected socket, or -1. EACCES means that the server is another user's; root may
// join any.
inline int ConnectToGates(const std::string& name) {
  const GateAddress server(name);
  const int link = OpenGateSocket();
  const bool connected = connect(link, server.get(), server.length()) == 0;
  if (connected && (geteuid() == 0 || PeerOf(link).uid == geteuid())) return link;
  const int cause = connected ? EACCES : errno;
  close(link);
  errno = cause;
  return -1;
}

}  // namespace laneway

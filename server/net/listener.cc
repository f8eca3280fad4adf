#include "server/net/listener.h"

#include <absl/strings/strip.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/base/text.h"

namespace laneway {
namespace {

// The port lies at the same place in an IPv4 and an IPv6 address.
in_port_t& PortOf(sockaddr& address) { return reinterpret_cast<sockaddr_in&>(address).sin_port; }

// Invalid if it fails. Otherwise `port` is the one taken.
Fd ListenOn(addrinfo& place, int& port) {
  // NOLINTNEXTLINE(hicpp-signed-bitwise)
  Fd socket(::socket(place.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  constexpr int kOn = 1;
  constexpr int kOff = 0;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
  setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &kOff, sizeof kOff);
  PortOf(*place.ai_addr) = htons(static_cast<std::uint16_t>(port));
  if (bind(socket.get(), place.ai_addr, place.ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0 ||
      getsockname(socket.get(), place.ai_addr, &place.ai_addrlen) != 0) {
    return {};
  }
  port = ntohs(PortOf(*place.ai_addr));
  return socket;
}

}  // namespace

absl::StatusOr<Listener> Listener::Bind(const Address& address, const char* flag) {
  Listener listener;
  listener.address_ = address;
  const std::string named(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const bool wildcard = named == "0.0.0.0" || named == "::";
  // A machine without IPv6 takes the second.
  for (const std::string& host :
       wildcard ? std::vector<std::string>{"::", "0.0.0.0"} : std::vector{named}) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* places = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &places) != 0) continue;
    for (addrinfo* place = places; place != nullptr; place = place->ai_next) {
      Fd socket = ListenOn(*place, listener.address_.port);
      if (socket.valid()) listener.sockets_.push_back(std::move(socket));
    }
    freeaddrinfo(places);
    if (!listener.sockets_.empty()) return listener;
  }
  return absl::UnavailableError(Cat("cannot listen on ", address.ToString(),
                                    ": the port is busy, or the address is not this machine's; ",
                                    flag, " sets another"));
}

std::jthread Listener::Accept(std::function<void(Fd)> on_accept) const {
  return std::jthread([this, on_accept = std::move(on_accept)](const std::stop_token& stop) {
    NameThisThread("listener");
    const std::stop_callback wake(stop, [this] { Shut(); });
    std::vector<pollfd> watched;
    watched.reserve(sockets_.size());
    for (const Fd& socket : sockets_) watched.push_back({socket.get(), POLLIN, 0});
    while (!stop.stop_requested()) {
      poll(watched.data(), watched.size(), -1);
      for (const Fd& socket : sockets_) {
        if (Fd accepted = AcceptFrom(socket); accepted.valid()) on_accept(std::move(accepted));
      }
    }
  });
}

void Listener::Shut() const {
  for (const Fd& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
}

Fd Listener::AcceptFrom(const Fd& listening) {
  // NOLINTNEXTLINE(hicpp-signed-bitwise)
  Fd accepted(accept4(listening.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  // The process is out of descriptors or memory, which passes.
  if (!accepted.valid() && errno != EAGAIN)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return accepted;
}

}  // namespace laneway

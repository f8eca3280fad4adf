// The listening sockets, which Laneway owns so that it sees every connection before gRPC or Asio
// does.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <thread>
#include <vector>

#include "core/base/process.h"
#include "server/config/config.h"

namespace laneway {

class Listener {
 public:
  // On every address that the host resolves to. 0.0.0.0 and [::] both take IPv4 and IPv6.
  // An error says that `flag` sets another.
  static absl::StatusOr<Listener> Bind(const Address& address, const char* flag);

  // With the port really taken.
  [[nodiscard]] const Address& address() const { return address_; }

  // Hands each new socket to `on_accept`, on the thread that it returns. The listener must outlive
  // that thread, and takes no more connections once the thread has stopped.
  [[nodiscard]] std::jthread Accept(std::function<void(Fd)> on_accept) const;

  // For a caller that polls by itself. Shut ends its wait, and takes no more connections.
  [[nodiscard]] const std::vector<Fd>& sockets() const { return sockets_; }
  void Shut() const;
  // A non-blocking socket, or an invalid one if none waits. It pauses briefly after an error.
  static Fd AcceptFrom(const Fd& listening);

 private:
  Address address_;
  std::vector<Fd> sockets_;
};

}  // namespace laneway

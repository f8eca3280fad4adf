// A port through which clients reach the service.
#pragma once

#include "server/net/memory_monitor.h"
#include "server/service/server_view.h"

namespace laneway {

// Serves on threads of its own. Destroying it waits until the service has answered every message,
// so close the lanes and stop the workers first.
class FrontEnd {
 public:
  // All of it must outlive the front end.
  struct Wiring {
    Service& service;
    const ServerView& server;
    ModelControlQueue& requests;
    Connections& connections;
    MemoryMonitor& monitor;
  };

  virtual ~FrontEnd() = default;

  [[nodiscard]] virtual const Address& address() const = 0;
  // Whether some reply has yet to be written to its connection.
  [[nodiscard]] virtual bool sending() const = 0;
};

}  // namespace laneway

// An HTTP/1.1 server on Boost.Beast and Asio, which no user of this header has to compile.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>

#include "server/http/message.h"
#include "server/net/listener.h"
#include "server/net/memory_monitor.h"

namespace laneway::http {

// What a server does with its requests. Both of the server's threads call it, and it must not wait.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual void Handle(HttpRequest request, const std::shared_ptr<Responder>& responder) = 0;
  // A refusal for which a large request need not be read to its end. `head` has no body, and the
  // body has at least `body_bytes`.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& /*head*/,
                                             std::uint64_t /*body_bytes*/) {
    return std::nullopt;
  }
  // The response to a request that could not be read whole; `head` has what was. With none, the
  // connection just closes.
  virtual std::optional<HttpResponse> Refuse(const HttpRequest& head, int status,
                                             const std::string& cause) = 0;
  // Whether a connection may carry another request after its present one.
  [[nodiscard]] virtual bool KeepsConnections() const = 0;
  // Only the first thread calls it, between events. That thread sleeps only after a false.
  virtual bool Poll() { return false; }
};

// Beyond these numbers of connections, the one that has waited longest is closed.
struct Places {
  std::size_t requesting = 0;
  std::size_t responding = 0;
};

struct ServerOptions {
  std::string thread_name;
  // With a second thread, the first never accepts, shakes hands, or moves a large message.
  bool bulk_thread = false;
  std::optional<TlsConfig> tls;
  ConnectionLimits limits;
  std::uint64_t max_body = 0;
  std::optional<Places> places;
  // If these two are set, they bound the number of connections and their memory.
  Connections* connections = nullptr;
  MemoryMonitor* monitor = nullptr;
};

// Nothing may use a Responder once the server is being destroyed.
class Server {
 public:
  // `handler` must outlive the server. It fails only if the TLS files will not do.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Listener listener, ServerOptions options,
                                                       Handler& handler);
  virtual ~Server() = default;

  // With the port really taken.
  [[nodiscard]] virtual const Address& address() const = 0;
  // Whether any request's response has yet to be written.
  [[nodiscard]] virtual bool responding() const = 0;
  // Ends the threads and closes every connection. The handler is not called again.
  virtual void Stop() = 0;
};

}  // namespace laneway::http

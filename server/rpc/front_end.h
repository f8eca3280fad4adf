// The gRPC server.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "server/pool/dispatcher.h"
#include "server/state.h"

namespace laneway {

// Serves on threads of its own. Destroying it waits until the dispatcher has answered every
// message, so close the dispatcher and stop the worker first.
class FrontEnd {
 public:
  using MemoryGauge = std::uint64_t (*)();  // The bytes that the process has allocated.

  // `state` and `dispatcher` must outlive it.
  static absl::StatusOr<std::unique_ptr<FrontEnd>> Start(ServerState& state, Dispatcher& dispatcher,
                                                         MemoryGauge allocated);
  virtual ~FrontEnd() = default;

  [[nodiscard]] virtual const Address& address() const = 0;
  // When a message last came or went.
  [[nodiscard]] virtual TimePoint last_traffic() const = 0;
  // Whether some reply has yet to be written to its connection.
  [[nodiscard]] virtual bool sending() const = 0;
};

}  // namespace laneway

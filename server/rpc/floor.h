// The benchmark's floor: the least that any gRPC server could do for the cheap message.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "server/state.h"

namespace laneway {

// A polled echo of ModelInfer that runs the state's one model for each request, and waits for it.
// It has no validation, queue, metrics or reply: only the first request is even parsed, to learn
// the shapes. Its worker is the server's bare loop, since the front end never loads CUDA.
class Floor {
 public:
  // `state` must outlive it. With no model loaded, this is a bare echo.
  static absl::StatusOr<std::unique_ptr<Floor>> Start(const ServerState& state);
  virtual ~Floor() = default;

  [[nodiscard]] virtual const Address& address() const = 0;
};

}  // namespace laneway

// The Prometheus endpoint.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "server/state.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace laneway {

// Serves /metrics on threads of its own. Once it is destroyed, they serve nothing of the state.
class Exporter {
 public:
  // Listens on the configuration's `metrics`. `state` must outlive it.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(const ServerState& state);
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;
  ~Exporter();

  [[nodiscard]] const Address& address() const { return address_; }

 private:
  explicit Exporter(const ServerState& state);

  Address address_;
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace laneway

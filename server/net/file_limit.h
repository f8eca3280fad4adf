// Shares out the descriptors that the process may open, so that clients cannot take those that a
// new worker, a reload or a scrape needs.
#pragma once

#include <absl/status/status.h>

#include <cstdint>

#include "server/config/config.h"

namespace laneway {

inline constexpr std::uint64_t kMaxMetricsConnections = 32;

struct ConnectionRoom {
  std::uint64_t connections = 0;
  // No connection may keep a descriptor with this number or a higher one. The system gives out the
  // lowest free number, so this holds even while gRPC is slow to close what has ended.
  std::uint64_t first_reserved_fd = 0;
};

// An error that names the limit, if it leaves room for no connection.
absl::Status CheckFileLimit(const Config& config);

// Raises the soft limit as far as connections.max needs, and warns if there is room for fewer.
ConnectionRoom MakeRoomForConnections(const Config& config);

}  // namespace laneway

// What ModelStatistics reports of one version of a model, since the server started.
#pragma once

#include <atomic>
#include <cstdint>

namespace laneway {

struct VersionStatistics {
  std::atomic<std::uint64_t> executions = 0;  // Batches that a worker completed.
};

}  // namespace laneway

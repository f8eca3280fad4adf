#include "server/net/file_limit.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>

#include "core/base/text.h"

namespace laneway {
namespace {

constexpr std::uint64_t kFilesPerConnection = 2;  // The library's, and its ClientSocket's.
constexpr std::uint64_t kFilesAtStart = 34;       // Listeners, gRPC's own, and the like.
constexpr std::uint64_t kFilesForHttp = 10;       // Its listeners, and two event loops.

std::uint64_t ReservedFiles(const Config& config) {
  constexpr std::uint64_t kFilesPerWorker = 4;
  constexpr std::uint64_t kWorkersPerRole = 2;  // One that serves, and its successor.
  // For starting a process, reading the configuration, or refusing a connection.
  constexpr std::uint64_t kBriefFiles = 24;
  std::uint64_t roles = 0;
  for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) roles += WorkersOf(config, lane);
  if (!PlanOf(config.isolation).workers_per_lane()) roles = 1;
  return (roles * kWorkersPerRole * kFilesPerWorker) + kBriefFiles + kMaxMetricsConnections +
         config.service.shared_regions;
}

std::uint64_t FilesFor(const Config& config, std::uint64_t connections) {
  return kFilesAtStart + (config.http ? kFilesForHttp : 0) + (connections * kFilesPerConnection) +
         ReservedFiles(config);
}

rlimit FileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files;
}

}  // namespace

absl::Status CheckFileLimit(const Config& config) {
  const rlim_t most = FileLimit().rlim_max;
  if (most >= FilesFor(config, 1)) return absl::OkStatus();
  const std::uint64_t regions = config.service.shared_regions;
  return absl::ResourceExhaustedError(Cat(
      "the process may open only ", most, " files (ulimit -n), and the server needs at least ",
      FilesFor(config, 1), regions == 0 ? "" : Cat(", of which ", regions, " for max_regions")));
}

ConnectionRoom MakeRoomForConnections(const Config& config) {
  constexpr std::uint64_t kLeeway = 256;  // For inherited files, and connections that are closing.
  const std::uint64_t wanted = config.service.connections.max;
  rlimit files = FileLimit();
  files.rlim_cur =
      std::clamp<rlim_t>(FilesFor(config, wanted) + kLeeway, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  const std::uint64_t limit = std::max<std::uint64_t>(files.rlim_cur, FilesFor(config, 0));
  const std::uint64_t possible = (limit - FilesFor(config, 0)) / kFilesPerConnection;
  if (possible < wanted) {
    spdlog::warn("connections.max is {} in place of {}, since the process may open only {} files",
                 possible, wanted, files.rlim_cur);
  }
  return {std::min(wanted, possible), limit - ReservedFiles(config)};
}

}  // namespace laneway

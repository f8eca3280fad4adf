// The servers that the benchmark measures.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "client/bench/options.h"
#include "client/bench/statistics.h"
#include "client/bench/subcommand.h"
#include "laneway/client/server_status.h"

namespace laneway::bench {

// These return at once, so that several can start together.
absl::StatusOr<std::unique_ptr<Subcommand>> StartServer(const Options& options,
                                                        const std::string& mode);
absl::StatusOr<std::unique_ptr<Subcommand>> StartFloor(const Options& options);

// HOST:PORT, once the server is ready.
absl::StatusOr<std::string> AwaitAddress(Subcommand& server);

absl::StatusOr<client::ServerStatus> StatusOf(const std::string& target);

// The SMs that a lane's kernels can occupy.
absl::StatusOr<int> SmsOfLane(const client::ServerStatus& server, const std::string& lane);

struct BusyWindow {
  Window window;
  Rate busy;  // Seconds of device time.
};

// Watches a lane that is under load, for at least `length`.
absl::StatusOr<BusyWindow> WatchLane(const std::string& target, const std::string& lane,
                                     Duration length);

}  // namespace laneway::bench

#include "client/bench/servers.h"

#include <algorithm>

#include "client/bench/interrupt.h"
#include "client/commands/remote.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

constexpr const char* kAnyLocalPort = "127.0.0.1:0";

std::vector<std::string> WithSharedFlags(std::vector<std::string> arguments,
                                         const Options& options) {
  arguments.insert(arguments.end(), {"--listen", kAnyLocalPort, "--exit-with-stdin"});
  if (options.config) arguments.insert(arguments.end(), {"--config", *options.config});
  if (options.device) arguments.insert(arguments.end(), {"--device", *options.device});
  return arguments;
}

absl::StatusOr<client::LaneStatus> FindLane(const client::ServerStatus& server,
                                            const std::string& name) {
  const auto lane = std::ranges::find(server.lanes, name, &client::LaneStatus::name);
  if (lane != server.lanes.end()) return *lane;
  return absl::NotFoundError(Cat("the server's status has no lane ", Quote(name)));
}

struct BusyReading {
  TimePoint time;
  double seconds = 0;
};

absl::StatusOr<BusyReading> ReadBusy(const client::Client& server, const std::string& lane) {
  const client::Result<client::ServerStatus> status = server.GetServerStatus();
  if (!status.ok()) return PrintableError(status.error());
  LANEWAY_ASSIGN_OR_RETURN(const client::LaneStatus found, FindLane(status.value(), lane));
  return BusyReading{Clock::now(), found.busy_seconds};
}

// Busy time rises a whole batch at a time, so it is up to date only just after a step.
absl::StatusOr<BusyReading> ReadBusyAfterStep(const client::Client& server, const std::string& lane,
                                              Duration patience) {
  constexpr std::chrono::milliseconds kBetweenReadings{1};
  LANEWAY_ASSIGN_OR_RETURN(const BusyReading first, ReadBusy(server, lane));
  BusyReading latest = first;
  while (latest.seconds == first.seconds && latest.time < first.time + patience) {
    LANEWAY_RETURN_IF_ERROR(SleepUntil(latest.time + kBetweenReadings));
    LANEWAY_ASSIGN_OR_RETURN(latest, ReadBusy(server, lane));
  }
  return latest;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subcommand>> StartServer(const Options& options,
                                                        const std::string& mode) {
  return Subcommand::Start(
      Cat("the server for ", mode),
      WithSharedFlags({"serve", "--isolation", mode, "--metrics", kAnyLocalPort}, options));
}

absl::StatusOr<std::unique_ptr<Subcommand>> StartFloor(const Options& options) {
  return Subcommand::Start("the floor",
                           WithSharedFlags({"floor", "--model", options.cheap}, options));
}

absl::StatusOr<std::string> AwaitAddress(Subcommand& server) {
  constexpr std::chrono::minutes kTimeToLoad{10};
  LANEWAY_ASSIGN_OR_RETURN(const std::string rest, server.AwaitLine("listening on ", kTimeToLoad));
  return rest.substr(0, rest.find_first_of(" ,;"));
}

absl::StatusOr<client::ServerStatus> StatusOf(const std::string& target) {
  return FirstAnswer(client::Client(target).GetServerStatus(client::kFirstCallDeadline), target);
}

absl::StatusOr<int> SmsOfLane(const client::ServerStatus& server, const std::string& lane) {
  LANEWAY_ASSIGN_OR_RETURN(const client::LaneStatus found, FindLane(server, lane));
  return found.grid_limit > 0 ? std::min(found.sms, found.grid_limit) : found.sms;
}

absl::StatusOr<BusyWindow> WatchLane(const std::string& target, const std::string& lane,
                                     Duration length) {
  const client::Client server(target);
  LANEWAY_ASSIGN_OR_RETURN(const BusyReading first, ReadBusyAfterStep(server, lane, length));
  LANEWAY_RETURN_IF_ERROR(SleepUntil(first.time + length));
  LANEWAY_ASSIGN_OR_RETURN(const BusyReading last, ReadBusyAfterStep(server, lane, length));
  return BusyWindow{{first.time, last.time},
                    {last.seconds - first.seconds, ToSeconds(last.time - first.time)}};
}

}  // namespace laneway::bench

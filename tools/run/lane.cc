#include "tools/run/lane.h"

#include <absl/strings/str_join.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "client/commands/remote.h"
#include "core/base/command.h"
#include "core/base/environment.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/ipc/gate_environment.h"
#include "core/ipc/gate_socket.h"
#include "core/mps/daemon.h"

namespace laneway {
namespace {

absl::Status CheckCanBeGated(const std::string& library) {
  if (!HasLaunchGates()) {
    return absl::FailedPreconditionError("this build has no CUDA, and so no launch gates");
  }
  if (const std::string other = EnvironmentVariable(kInjectionVariable);
      !other.empty() && other != library) {
    return absl::FailedPreconditionError(
        Cat("the program cannot be gated under a profiler or a debugger: ", kInjectionVariable,
            " already names ", Quote(other)));
  }
  if (library.find_first_of(" :") != std::string::npos) {
    return absl::FailedPreconditionError(
        Cat("LD_PRELOAD cannot name ", Quote(library),
            "; install Laneway in a folder whose path has no space or colon"));
  }
  return absl::OkStatus();
}

absl::Status CheckLane(const client::ServerStatus& server, const std::string& name) {
  const auto lane = std::ranges::find(server.lanes, name, &client::LaneStatus::name);
  if (lane == server.lanes.end()) {
    const auto add_name = [](std::string* text, const client::LaneStatus& each) {
      text->append(OneLine(each.name));
    };
    return absl::InvalidArgumentError(Cat("--lane: the server has no lane ", Quote(name),
                                          "; it has ",
                                          absl::StrJoin(server.lanes, ", ", add_name)));
  }
  if (lane != server.lanes.begin()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("--lane: ", Quote(name), " is the first lane, whose work is never held back"));
}

absl::Status CheckCanJoin(const client::ServerStatus& server, const std::string& target) {
  if (server.device.kind.empty()) {
    return absl::UnavailableError(Cat("the server at ", target, " is still starting"));
  }
  if (Fd(ConnectToGates(server.gate_socket)).valid()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("the server at ", target,
          errno == EACCES ? " is another user's, and only that user or root may join its lanes"
                          : " is not on this machine, or is in a container with a network of its "
                            "own; run the program beside it"));
}

}  // namespace

absl::StatusOr<ChildProcess::Options> GatedProgram(const LaneRunOptions& options) {
  const std::string library = PrivateProgram(kGateLibrary);
  LANEWAY_RETURN_IF_ERROR(CheckCanBeGated(library));
  LANEWAY_RETURN_IF_ERROR(client::CheckTarget(options.target));
  LANEWAY_ASSIGN_OR_RETURN(
      const client::ServerStatus server,
      client::FirstAnswer(client::Client(options.target, client::CommandOptions())
                              .GetServerStatus(client::kFirstCallDeadline),
                          options.target));
  LANEWAY_RETURN_IF_ERROR(CheckLane(server, options.lane));
  LANEWAY_RETURN_IF_ERROR(CheckCanJoin(server, options.target));
  if (server.device.kind != "cuda") {
    std::cerr
        << "laneway: the server runs on the CPU, so pausing the program frees nothing for it\n";
  }

  ChildProcess::Options process{.arguments = options.program};
  AddGateEnvironment(process, server.gate_socket, GatedRole::kProgram, options.lane);
  KeepFromMps(process);
  process.environment[kGateGpuVariable] = server.device.pci_bus_id;
  process.environment[kWholeOperatorsVariable] = options.whole_operators ? "1" : "";
  // It comes last, since a sanitizer's runtime must come first.
  const std::string preloaded = EnvironmentVariable("LD_PRELOAD");
  process.environment["LD_PRELOAD"] = preloaded.empty() ? library : Cat(preloaded, ':', library);
  return process;
}

absl::Status RunInLane(const LaneRunOptions& options) {
  LANEWAY_ASSIGN_OR_RETURN(ChildProcess::Options process, GatedProgram(options));
  for (const auto& [name, value] : process.environment) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread changes the environment.
    setenv(name.c_str(), value.value_or("").c_str(), 1);
  }
  std::vector<char*> arguments;
  arguments.reserve(process.arguments.size() + 1);
  for (std::string& argument : process.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  (void)std::signal(SIGPIPE, SIG_DFL);
  execvp(arguments.front(), arguments.data());
  // These are a shell's statuses.
  const int status = errno == ENOENT ? 127 : 126;
  return WithExitStatus(SystemError("cannot run " + Quote(options.program.front())), status);
}

}  // namespace laneway

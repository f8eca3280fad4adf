// The environment in which a process, and every child of it, waits at launch gates.
#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <filesystem>
#include <string>

#include "core/base/environment.h"
#include "core/base/process.h"
#include "core/ipc/gate_page.h"

namespace laneway {

// A build without CUDA has none.
inline bool HasLaunchGates() { return std::filesystem::exists(PrivateProgram(kGateLibrary)); }

// With no `lane`, the process says itself which lane its work is for.
inline void AddGateEnvironment(ChildProcess::Options& options, const std::string& socket,
                               GatedRole role, const std::string& lane) {
  options.environment[kInjectionVariable] = PrivateProgram(kGateLibrary);
  options.environment[kGateSocketVariable] = socket;
  options.environment[kGateRoleVariable] = std::to_string(static_cast<int>(role));
  options.environment[kGateLaneVariable] = lane;
  if (lane.empty()) return;
  // JAX keeps its time slice while it waits within one of its graphs, so it is told to make none.
  const std::string flags = EnvironmentVariable("XLA_FLAGS");
  const bool names_file = absl::StripLeadingAsciiWhitespace(flags).find_first_not_of('-') == 0;
  if (!names_file && !absl::StrContains(flags, "--xla_gpu_enable_command_buffer")) {
    options.environment["XLA_FLAGS"] = flags + " --xla_gpu_enable_command_buffer=";
  }
}

}  // namespace laneway

// The environment in which a process, and every child of it, waits at launch gates.
#pragma once

#include <filesystem>
#include <string>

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
}

}  // namespace laneway

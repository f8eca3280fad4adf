// The launch gates, as a Python model's process uses them.
#pragma once

#include <absl/status/statusor.h>
#include <dlfcn.h>

#include <cstdlib>

#include "core/ipc/gate_page.h"
#include "gpu/launch_gates/launch_gates.h"

namespace laneway {

// It does nothing in a process that the server started without them.
class ModelGates {
 public:
  // Call it before the model's imports, so that their calls to cuBLAS are bound to the gates.
  static absl::StatusOr<ModelGates> Load(bool (*keeps_waiting)(std::uint32_t lane)) {
    // NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
    ModelGates gates;
    const char* path = std::getenv(kInjectionVariable);
    if (path == nullptr || std::getenv(kGateSocketVariable) == nullptr) return gates;
    void* library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) return absl::FailedPreconditionError(dlerror());
    // NOLINTEND(concurrency-mt-unsafe)
    reinterpret_cast<decltype(&LanewayRunOnWhile)>(dlsym(library, "LanewayRunOnWhile"))(
        keeps_waiting);
    gates.set_lane_ = reinterpret_cast<decltype(set_lane_)>(dlsym(library, "LanewaySetLane"));
    gates.uses_cuda_ = reinterpret_cast<decltype(uses_cuda_)>(dlsym(library, "LanewayUsesCuda"));
    return gates;
  }

  void SetLane(std::size_t lane) const {
    if (set_lane_ != nullptr) set_lane_(GatePage::LaneFor(lane));
  }
  [[nodiscard]] bool UsesCuda() const { return uses_cuda_ != nullptr && uses_cuda_(); }

 private:
  decltype(&LanewaySetLane) set_lane_ = nullptr;
  decltype(&LanewayUsesCuda) uses_cuda_ = nullptr;
};

}  // namespace laneway

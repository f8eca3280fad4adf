#include "laneway/hardware_queues.h"

#include <cstdlib>

#include "gpu/lanes/driver.h"

namespace laneway {

void UseAllHardwareQueues() {
  constexpr const char* kVariable = "CUDA_DEVICE_MAX_CONNECTIONS";
  if (std::getenv(kVariable) != nullptr) return;
  setenv(kVariable, "32", 0);
  // Unlike the runtime's calls, this one fails until the driver has started, and does not start it.
  int devices = 0;
  if (LANEWAY_DRIVER(cuDeviceGetCount, &devices) == CUDA_SUCCESS) {
    unsetenv(kVariable);
    throw LanesError(
        "UseAllHardwareQueues came after the first CUDA call: call it earlier, or start the "
        "program with CUDA_DEVICE_MAX_CONNECTIONS=32");
  }
}

}  // namespace laneway

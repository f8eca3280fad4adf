// Uses a lane's stream from its own CUDA runtime, or prints why it cannot.
#include <laneway/hardware_queues.h>
#include <laneway/lanes.h>

#include <cstdlib>
#include <iostream>

int main() {
  laneway::UseAllHardwareQueues();
  const char* queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  std::cout << "queues: " << (queues != nullptr ? queues : "unset") << '\n';
  try {
    laneway::Lanes lanes;
    int fast = 0;
    int bulk = 0;
    if (cudaStreamGetPriority(lanes["fast"].stream(), &fast) != cudaSuccess) return 1;
    if (cudaStreamGetPriority(lanes["bulk"].stream(), &bulk) != cudaSuccess) return 1;
    std::cout << (fast < bulk ? "fast comes first\n" : "bulk comes first\n");
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
    laneway::UseAllHardwareQueues();  // Too late, so it throws.
  } catch (const laneway::LanesError& error) {
    std::cout << "error: " << error.what() << '\n';
  }
}

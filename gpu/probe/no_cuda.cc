// The experiments of a build that has no CUDA.
#include <stdexcept>

#include "gpu/probe/experiments.h"

namespace laneway::probe {

Experiments OpenExperiments(int /*device*/) {
  return [](const Question&) -> nlohmann::json {
    throw std::runtime_error(
        "this build has no CUDA, since no nvcc was found or it was turned off");
  };
}

}  // namespace laneway::probe

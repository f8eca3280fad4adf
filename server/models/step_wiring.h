// Matches the tensors of one pipeline's steps by their names, and checks that they agree.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <vector>

#include "server/models/pipeline.h"

namespace laneway {

struct StepWiring {
  struct Step {
    std::size_t index = 0;  // Into the spec's steps.
    std::vector<Pipeline::Tensor> inputs;
    std::vector<Pipeline::Tensor> outputs;
  };

  std::vector<Step> steps;  // Each comes after those whose outputs it takes.
  std::size_t tensor_count = 0;
  std::vector<TensorSpec> inputs;  // The pipeline's own, which are its first tensors.
  std::vector<TensorSpec> outputs;
  std::vector<std::size_t> output_tensors;
};

// `models` has the report of each step's model. Errors are INVALID_ARGUMENT.
absl::StatusOr<StepWiring> WireSteps(const ModelSpec& pipeline,
                                     std::span<const ModelReport* const> models);

}  // namespace laneway

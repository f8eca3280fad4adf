// How a pipeline's steps are joined, once their models have loaded and their tensors are known.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <vector>

#include "server/models/catalog.h"

namespace laneway {

// Its tensors are numbered, and the pipeline's inputs come first.
struct Pipeline {
  using Tensor = std::optional<std::size_t>;  // Unset where nothing is connected.

  struct Step {
    std::size_t model = 0;       // Never a pipeline, since the steps of one stand in its place.
    std::vector<Tensor> inputs;  // In the model's order, like its outputs.
    std::vector<Tensor> outputs;
    std::vector<std::size_t> after;  // The steps that must end before it begins.
    bool per_part = false;           // Whether it runs once for each part of the step that streams.
  };

  std::vector<Step> steps;  // Each comes after those whose outputs it takes.
  std::size_t tensor_count = 0;
  std::vector<std::size_t> outputs;
  bool fits_ranks = false;            // Whether it is an ensemble, or runs one. ModelSpec explains.
  std::optional<std::size_t> stream;  // The step that streams, if one does.
};

// Gives every listed pipeline its Pipeline and its report. INVALID_ARGUMENT names a pipeline whose
// steps form a cycle, or disagree on a tensor.
absl::Status JoinPipelines(Catalog& catalog);

}  // namespace laneway

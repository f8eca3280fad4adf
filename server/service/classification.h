// Triton's `classification`: an output's largest values, as text, in place of the output.
#pragma once

#include <absl/status/statusor.h>

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "server/lanes/message.h"
#include "server/service/validation.h"

namespace laneway {

struct ClassifiedOutputs {
  std::vector<TensorSpec> specs;
  Tensors outputs;  // Views of `texts`, and of the outputs that are unchanged.
  std::deque<std::string> texts;
};

// Each class is "VALUE:INDEX", or "VALUE:INDEX:LABEL". Each row of a batch has its own.
// RESOURCE_EXHAUSTED means that the text is larger than max_message.
absl::Status ClassifyOutputs(const Message& message, std::span<const ClassCount> asked,
                             const Tensors& outputs, ClassifiedOutputs& result);

}  // namespace laneway

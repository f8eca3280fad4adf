// From the arguments of `laneway send` to a model's input tensors.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "laneway/client/messages.h"

namespace laneway::client {

// Each string may begin with NAME=, where NAME is an input of the model. Only a model with one
// input may leave it out, except that a shape without one is for every input.
struct InputArguments {
  std::vector<std::string> values;  // A file, or numbers separated by commas.
  std::vector<std::string> texts;
  std::vector<std::string> shapes;
  std::optional<std::int64_t> rows;
  bool random = false;  // Fills the inputs that are not given.
};

// One tensor for each of the model's inputs.
absl::StatusOr<std::vector<Tensor>> BuildInputs(const ModelMetadata& model,
                                                const InputArguments& arguments);

bool IsNpyName(const std::string& file);

// An argument of the form [NAME=]VALUE.
struct NamedArgument {
  std::optional<std::size_t> tensor;  // Unset if it begins with the name of none of `tensors`.
  std::string value;
};
NamedArgument SplitNamed(const std::string& argument, const std::vector<TensorMetadata>& tensors);

}  // namespace laneway::client

// A model's file and options. docs/onnx.md describes them.
#pragma once

#include <optional>
#include <string>

#include "gpu/handlers/onnx/values.h"
#include "laneway/handler_setup.hpp"

namespace laneway::onnx {

struct Settings {
  // Throws if the file is missing or an option is malformed.
  explicit Settings(Setup& setup);

  std::string file;
  std::string python;                    // Empty for the default interpreter.
  std::optional<int> gpu;                // Nothing on the cpu device.
  std::optional<bool> rows_independent;  // Nothing if the owner has not said.
  Dims batches;                          // Ascending, or empty.
  Dims lengths;                          // Likewise.
  double tolerance;                      // 0 for what suits the model's types.
  GraphOptimizationLevel optimization;
  std::int32_t max_graphs;
  bool graphs;
  bool tries_rows = false;  // Whether a model whose rows are not independent is served unbatched.
  bool probe;
  bool tf32;
};

}  // namespace laneway::onnx

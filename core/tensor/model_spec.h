// What the configuration asks of a worker.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor/named_size.h"
#include "core/tensor/reshape.h"
#include "core/tensor/tensor.h"

namespace laneway {

enum class DeviceKind : std::uint8_t { kAuto, kCpu, kCuda };

struct DeviceChoice {
  DeviceKind kind = DeviceKind::kAuto;
  int index = 0;
};

// One step of a pipeline. Its maps go from the model's name for a tensor to the pipeline's.
struct StepSpec {
  bool operator==(const StepSpec&) const = default;

  std::string model;
  std::optional<std::int64_t> version;  // Unset for the highest.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

// What a model.py that was written for Triton is told of itself.
struct TritonSpec {
  bool operator==(const TritonSpec&) const = default;

  std::string config;  // Its config.pbtxt, as JSON.
  std::string folder;  // The one that holds its versions.
  std::int64_t version = 1;
};

struct ModelSpec {
  bool operator==(const ModelSpec&) const = default;

  // Whether it runs in processes of its own, and not in the lanes' workers.
  [[nodiscard]] bool has_own_process() const { return handler == "python"; }
  // The front end runs a pipeline, and no worker hears of it.
  [[nodiscard]] bool is_pipeline() const { return !steps.empty(); }

  std::string name;
  // A built-in handler's name, or the absolute path of a shared library.
  std::string handler;
  std::string file;  // Absolute, or empty.
  // Scalars as typed; a list is its scalars joined by commas.
  std::map<std::string, std::string> options;
  // Empty unless the configuration declares them.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // Their dimensions that have names. Those are kAnySize in the shapes above.
  std::vector<NamedSize> input_sizes;
  std::vector<NamedSize> output_sizes;
  // The most rows that waiting messages are joined into. A larger message runs alone.
  std::int64_t max_batch = 1;
  // A message of more rows runs in parts of at most this many. 0 keeps messages whole; unset,
  // `auto` chooses.
  std::optional<std::int64_t> slice_rows;
  // For a Python model: its interpreter, as a path or a name on PATH, and its count of processes.
  std::string python;  // Empty for the default.
  std::int64_t instances = 1;
  std::optional<TritonSpec> triton;

  // The rest is the front end's, and is not sent to a worker.
  std::vector<Reshape> input_reshapes;  // `inputs` and `outputs` have the model's own shapes.
  std::vector<Reshape> output_reshapes;
  std::vector<StepSpec> steps;
  // As in Triton, only the tensors that a step's maps name are joined, and a batch dimension of 1
  // comes or goes where the two sides differ by it.
  bool is_ensemble = false;
};

}  // namespace laneway

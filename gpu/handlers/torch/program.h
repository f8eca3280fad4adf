// A model's file, loaded: TorchScript, or an AOTInductor package.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "gpu/handlers/torch/settings.h"

namespace laneway::pytorch {

using Tensors = std::vector<at::Tensor>;

// What a model returned, flattened in order.
struct Results {
  Tensors tensors;
  std::vector<std::string> keys;  // One for each tensor if it returned a dict; else empty.
};

// Any number of threads may use one at once, and they share its weights.
class Program {
 public:
  virtual ~Program() = default;

  [[nodiscard]] virtual std::string kind() const = 0;
  // Whether any weight has this type.
  [[nodiscard]] virtual bool Holds(at::ScalarType type) const = 0;
  // The sizes that the file is known to allow.
  [[nodiscard]] virtual SizeRange RangeOf(Axis /*axis*/) const { return {}; }
  // Throws for shapes that Run would not notice are wrong.
  virtual void Admit(const Shapes& /*shapes*/) const {}
  // `stream` must be libtorch's current stream, or null on the CPU and for the default stream.
  [[nodiscard]] virtual Results Run(const Tensors& inputs, void* stream) const = 0;
};

// Tells the kind of file by its contents. Throws, saying what the file is, if it cannot be served
// on `device` with the declared inputs.
std::unique_ptr<Program> OpenProgram(const Settings& settings, at::Device device);

at::ScalarType TorchType(LanewayType type);

}  // namespace laneway::pytorch

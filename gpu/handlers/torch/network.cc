#include "gpu/handlers/torch/network.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

template <typename... Parts>
[[noreturn]] void Mismatch(const Parts&... parts) {
  throw HandlerError(LANEWAY_FAILED, Text(parts...));
}

// Floating-point numbers may be rounded. Nothing else may change.
bool Converts(at::ScalarType from, at::ScalarType to) {
  if (from == to || from == at::kBool) return true;
  if (c10::isFloatingType(from)) return c10::isFloatingType(to);
  return c10::isIntegralType(from, /*includeBool=*/false) &&
         c10::elementSize(to) > c10::elementSize(from) &&
         (c10::isSignedType(to) || !c10::isSignedType(from));
}

Tensors Select(Results results, const std::vector<Port>& ports) {
  if (results.keys.empty()) {
    if (results.tensors.size() == ports.size()) return std::move(results.tensors);
    Mismatch("the model returns ", results.tensors.size(), " tensors, and ", ports.size(),
             " outputs are declared");
  }
  if (results.keys.size() != results.tensors.size()) {
    Mismatch("the model returns a dict of ", results.keys.size(), " keys and ",
             results.tensors.size(), " tensors: export it with one tensor for each key");
  }
  Tensors chosen;
  for (const Port& port : ports) {
    const auto key = std::ranges::find(results.keys, port.name);
    if (key == results.keys.end()) {
      Mismatch("output '", port.name,
               "' is not among the keys that the model returns: ", c10::Join(", ", results.keys));
    }
    chosen.push_back(results.tensors[static_cast<std::size_t>(key - results.keys.begin())]);
  }
  return chosen;
}

}  // namespace

Tensors Network::Run(const Tensors& inputs, void* stream) const {
  const c10::InferenceMode inference;
  Tensors outputs =
      Select(Explained([&] { return program_->Run(inputs, stream); }), settings_.outputs);
  const auto fits = [](std::int64_t size, std::int64_t declared) {
    return size == declared || declared == LANEWAY_ANY_SIZE;
  };
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = settings_.outputs[i];
    const at::Tensor& output = outputs[i];
    if (!Converts(output.scalar_type(), TorchType(port.type)) ||
        !std::ranges::equal(output.sizes(), port.shape, fits)) {
      Mismatch("output '", port.name, "' is declared as ", TorchType(port.type), ' ',
               FormatDims(port.shape), ", and the model returns ", output.scalar_type(), ' ',
               FormatDims(output.sizes().vec()));
    }
  }
  return outputs;
}

Shapes ShapesOf(const Tensors& tensors) {
  Shapes shapes;
  for (const at::Tensor& tensor : tensors) shapes.push_back(tensor.sizes().vec());
  return shapes;
}

}  // namespace laneway::pytorch

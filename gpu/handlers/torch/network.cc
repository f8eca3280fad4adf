#include "gpu/handlers/torch/network.h"

#include <c10/core/InferenceMode.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "gpu/handlers/torch/binding.h"
#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/tf32.h"

namespace laneway::pytorch {
namespace {

template <typename... Parts>
[[noreturn]] void Mismatch(const Parts&... parts) {
  throw HandlerError(LANEWAY_FAILED, Cat(parts...));
}

// Floating-point numbers may be rounded. Nothing else may change.
bool Converts(at::ScalarType from, at::ScalarType to) {
  if (from == to || from == at::kBool) return true;
  if (c10::isFloatingType(from)) return c10::isFloatingType(to);
  return c10::isIntegralType(from, /*includeBool=*/false) &&
         c10::elementSize(to) > c10::elementSize(from) &&
         (c10::isSignedType(to) || !c10::isSignedType(from));
}

Parameters ParametersOf(const std::vector<Result>& results) {
  Parameters parameters;
  for (const Result& result : results) parameters.push_back({result.name});
  return parameters;
}

// Results that are None need no output, unless another message could put a tensor in their place.
void DropUndeclaredNones(std::vector<Result>& results, std::size_t outputs) {
  const auto any_optional = [&](bool defined) {
    return std::ranges::any_of(results, [defined](const Result& result) {
      return result.optional && result.tensor.defined() == defined;
    });
  };
  if (results.size() == outputs || (any_optional(true) && any_optional(false))) return;
  std::erase_if(results, [](const Result& result) { return !result.tensor.defined(); });
}

// The result for each declared output.
std::vector<Result> Select(Results results, const std::vector<Port>& ports) {
  const std::vector<std::string> names = NamesOf(ports);
  std::vector<Result>& values = results.values;
  std::vector<std::size_t> bound;
  for (const auto& match : MatchNames(names, ParametersOf(values), "output")) {
    if (!match) break;
    bound.push_back(*match);
  }
  if (bound.size() != ports.size() && results.is_dict) {
    Mismatch("output '", names[bound.size()], "' is not among the keys that the model returns: ",
             ListParameters(ParametersOf(values)));
  }
  if (bound.size() != ports.size()) {
    DropUndeclaredNones(values, ports.size());
    if (values.size() != ports.size()) {
      Mismatch("the model returns ", values.size(), " tensors, and ", ports.size(),
               " outputs are declared; to leave some out, name each output after one of ",
               ListParameters(ParametersOf(values)), ", or end its name with __N for number N");
    }
    bound = Bind(names, ParametersOf(values), "output");
  }
  std::vector<Result> chosen;
  chosen.reserve(bound.size());
  for (const std::size_t index : bound) chosen.push_back(values[index]);
  return chosen;
}

at::Tensor Check(const Port& port, const Result& result) {
  at::Tensor output = result.tensor;
  if (!output.defined()) return output;
  const bool is_text = result.kind == Result::Kind::kText;
  if (is_text != (port.type == LANEWAY_BYTES)) {
    Mismatch(
        "output '", port.name,
        is_text ? "' is text, so declare it as BYTES" : "' is declared as BYTES, and is not text");
  }
  if (is_text) return output;
  if (result.kind == Result::Kind::kNumbers) {
    output = output.reshape(ShapeForList(port, output.numel()));
    // A Python int has no width of its own.
    const at::Tensor converted = output.to(TorchType(port.type));
    if (output.scalar_type() == at::kLong && converted.to(at::kLong).equal(output)) {
      output = converted;
    }
  }
  const auto fits = [](std::int64_t size, std::int64_t declared) {
    return size == declared || declared == LANEWAY_ANY_SIZE;
  };
  if (!Converts(output.scalar_type(), TorchType(port.type)) ||
      !std::ranges::equal(output.sizes(), port.shape, fits)) {
    Mismatch("output '", port.name, "' is declared as ", TorchType(port.type), ' ',
             FormatDims(port.shape), ", and the model returns ", output.scalar_type(), ' ',
             FormatDims(output.sizes().vec()));
  }
  return output;
}

}  // namespace

Tensors Network::Run(const Tensors& inputs, void* stream) const {
  const c10::InferenceMode inference;
  const Tf32Scope tf32(settings_.tf32);
  const std::vector<Result> results =
      Select(Explained([&] { return program_->Run(inputs, stream); }), settings_.outputs);
  Tensors outputs;
  for (const Port& port : settings_.outputs)
    outputs.push_back(Check(port, results[outputs.size()]));
  return outputs;
}

Dims ShapeForList(const Port& port, std::int64_t count) {
  Dims shape = port.shape;
  const auto varying = std::ranges::find(shape, LANEWAY_ANY_SIZE) - shape.begin();
  std::ranges::replace(shape, LANEWAY_ANY_SIZE, 1);
  if (varying != std::ssize(shape)) shape[varying] = count / c10::multiply_integers(shape);
  if (c10::multiply_integers(shape) != count) {
    Mismatch("output '", port.name, "' is declared as ", FormatDims(port.shape),
             ", and the model returns ", count, " values");
  }
  return shape;
}

}  // namespace laneway::pytorch

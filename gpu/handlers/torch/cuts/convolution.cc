// Cuts convolutions, forward and backward, by images.
#include <ATen/native/ConvUtils.h>
#include <ATen/ops/empty.h>

#include "gpu/handlers/torch/cuts/call.h"

namespace laneway::pytorch {
namespace {

double GuessConvolution(const at::Tensor& input, const at::Tensor& weight, std::int64_t outputs) {
  const auto bytes = static_cast<double>(input.element_size());
  const auto terms = static_cast<double>(weight.numel()) / static_cast<double>(weight.size(0));
  return GuessNanoseconds(static_cast<double>(outputs) * terms * bytes,
                          static_cast<double>(input.numel() + outputs) * bytes);
}

bool HasImages(const at::Tensor& input, const at::Tensor& weight) {
  return input.dim() >= 4 && input.dim() == weight.dim() && input.size(0) > 1 &&
         weight.numel() != 0;
}

// Each piece writes straight into the whole result.
void CutForward(Call& call) {
  static const c10::OperatorHandle into =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::cudnn_convolution", "out");
  const at::Tensor input = call.Tensor("self");
  const at::Tensor weight = call.Tensor("weight");
  const auto list = [&](const char* name) { return call.Argument(name).toIntVector(); };
  const auto fits = [&](const char* name) { return std::ssize(list(name)) == input.dim() - 2; };
  if (!HasImages(input, weight) || !fits("padding") || !fits("stride") || !fits("dilation")) {
    call.RunWhole();
    return;
  }
  const std::vector<std::int64_t> sizes = at::native::conv_output_size(
      input.sizes(), weight.sizes(), list("padding"), list("stride"), list("dilation"));
  const double guess = GuessConvolution(input, weight, c10::multiply_integers(sizes));
  if (!MayBeLong(guess)) {
    call.RunWhole();
    return;
  }
  OperatorScope scope(call.Key(), guess);
  if (scope.pieces() == 1) {
    call.RunWhole();
    return;
  }
  scope.MarkCut();
  const at::Tensor result = at::empty(sizes, input.options(),
                                      at::native::cudnn_conv_suggest_memory_format(input, weight));
  const std::int64_t each = PieceLength(input.size(0), scope.pieces());
  for (std::int64_t image = 0; image < input.size(0); image += each) {
    c10::Stack arguments = call.CopyArguments();
    arguments[0] = input.slice(0, image, image + each);
    arguments.emplace_back(result.slice(0, image, image + each));
    call.Run(into, std::move(arguments));
  }
  call.Return({result});
}

// The images' gradients are joined. Those of the weight and the bias are summed, in FP32 at least.
void CutBackward(Call& call) {
  const at::Tensor gradient = call.Tensor("grad_output");
  const at::Tensor input = call.Tensor("input");
  const at::Tensor weight = call.Tensor("weight");
  const bool fits = HasImages(input, weight) && gradient.dim() == input.dim() &&
                    gradient.size(0) == input.size(0);
  const double guess = fits ? GuessConvolution(input, weight, gradient.numel()) : 0;
  if (!MayBeLong(guess)) {
    call.RunWhole();
    return;
  }
  const bool for_input = call.Argument("output_mask").toBoolList().get(0);
  OperatorScope scope(call.Key(), guess,
                      GuessNanoseconds(0, for_input ? 2 * static_cast<double>(input.nbytes()) : 0));
  // The two gradients come from a kernel each, with a gate between them.
  const std::int64_t pieces = for_input ? scope.pieces() / 2 : scope.pieces();
  if (pieces <= 1) {
    call.RunWhole();
    return;
  }
  scope.MarkCut();
  std::array<at::Tensor, 3> results;
  std::array<at::ScalarType, 3> types{};
  const std::int64_t each = PieceLength(input.size(0), pieces);
  for (std::int64_t image = 0; image < input.size(0); image += each) {
    c10::Stack arguments = call.CopyArguments();
    arguments[0] = gradient.slice(0, image, image + each);
    arguments[1] = input.slice(0, image, image + each);
    const c10::Stack parts = call.Run(call.op(), std::move(arguments));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!parts[i].isTensor() || !parts[i].toTensor().defined()) continue;
      const at::Tensor& part = parts[i].toTensor();
      at::Tensor& result = results.at(i);
      types.at(i) = part.scalar_type();
      if (i == 0) {
        if (image == 0)
          result = at::empty(input.sizes(), part.options(), part.suggest_memory_format());
        result.slice(0, image, image + each).copy_(part);
      } else {
        result = image == 0 ? part.to(c10::promoteTypes(part.scalar_type(), at::kFloat))
                            : result.add_(part);
      }
    }
  }
  c10::Stack returned;
  for (std::size_t i = 0; i < results.size(); ++i) {
    returned.emplace_back(results.at(i).defined() ? results.at(i).to(types.at(i)) : at::Tensor());
  }
  call.Return(std::move(returned));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  Hook<CutForward>(library, "cudnn_convolution");
  Hook<CutBackward>(library, "convolution_backward");
}

}  // namespace laneway::pytorch

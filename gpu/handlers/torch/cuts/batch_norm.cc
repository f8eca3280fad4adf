// Cuts the forward pass of batch normalisation in training by images. The pieces' statistics are
// combined, as they are when several GPUs share a batch, before any image is normalised.
#include <ATen/ops/batch_norm_elemt.h>
#include <ATen/ops/batch_norm_gather_stats_with_counts.h>
#include <ATen/ops/batch_norm_stats.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/stack.h>

#include "gpu/handlers/torch/cuts/call.h"

namespace laneway::pytorch {
namespace {

// Dense images, with every other tensor in FP32, which is what the statistics are gathered in.
// Without an epsilon, the variance of a piece that is all alike could not be recovered.
bool IsPlainTraining(const Call& call, const at::Tensor& input) {
  const bool dense = input.is_contiguous() || input.is_contiguous(at::MemoryFormat::ChannelsLast);
  if (!call.Argument("training").toBool() || input.dim() != 4 || !dense || input.has_names() ||
      input.scalar_type() == at::kDouble || call.Argument("eps").toDouble() <= 0) {
    return false;
  }
  return std::ranges::all_of(
      std::array{"weight", "bias", "running_mean", "running_var"}, [&](const char* name) {
        const at::Tensor tensor = call.Tensor(name);
        return tensor.defined() && tensor.scalar_type() == at::kFloat && tensor.is_contiguous() &&
               tensor.device() == input.device() && tensor.sizes().equals({input.size(1)});
      });
}

void CutBatchNorm(Call& call) {
  const at::Tensor input = call.Tensor("input");
  const double guess = GuessNanoseconds(0, 3 * static_cast<double>(input.nbytes()));
  if (!MayBeLong(guess) || !IsPlainTraining(call, input)) {
    call.RunWhole();
    return;
  }
  OperatorScope scope(call.Key(), guess);
  // The statistics and the result come from a kernel each, with a gate between them.
  const std::int64_t each = PieceLength(input.size(0), (scope.pieces() + 1) / 2);
  if (each == input.size(0)) {
    call.RunWhole();
    return;
  }
  scope.MarkCut();
  const double epsilon = call.Argument("eps").toDouble();
  const std::vector<at::Tensor> pieces = input.split(each);
  std::vector<at::Tensor> means(pieces.size());
  std::vector<at::Tensor> scales(pieces.size());
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    std::tie(means[i], scales[i]) = at::batch_norm_stats(pieces[i], epsilon);
  }
  const at::Tensor counts =
      means[0].new_full({std::ssize(pieces)}, pieces.front().numel() / input.size(1));
  counts[-1].fill_(pieces.back().numel() / input.size(1));
  const auto [mean, scale] = at::batch_norm_gather_stats_with_counts(
      input, at::stack(means), at::stack(scales), call.Tensor("running_mean"),
      call.Tensor("running_var"), call.Argument("momentum").toDouble(), epsilon, counts);

  const at::Tensor result = at::empty_like(input);
  std::vector<at::Tensor> parts = result.split(each);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    at::batch_norm_elemt_out(parts[i], pieces[i], call.Tensor("weight"), call.Tensor("bias"), mean,
                             scale, epsilon);
  }
  call.Return({result, mean, scale});
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  Hook<CutBatchNorm>(library, "native_batch_norm");
}

}  // namespace laneway::pytorch

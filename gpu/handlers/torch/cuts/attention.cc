// Cuts fused attention, forward and backward, by sequences and then by heads.
#include <ATen/ops/empty_like.h>

#include "gpu/handlers/torch/cuts/call.h"

namespace laneway::pytorch {
namespace {

// Each block takes this many queries of one head, and a piece needs enough to fill the GPU.
constexpr std::int64_t kQueriesPerBlock = 128;
constexpr std::int64_t kLeastBlocks = 192;

struct Heads {
  std::int64_t sequence = 0;
  std::int64_t sequences = 0;
  std::int64_t group = 0;  // A head of the keys, with the heads of the queries that share it.
  std::int64_t groups = 0;
};

class Attention {
 public:
  explicit Attention(Call& call)
      : call_(call),
        query_(call.Tensor("query")),
        key_(call.Tensor("key")),
        value_(call.Tensor("value")),
        head_axis_(call.op().operator_name().name.find("cudnn") != std::string::npos ? 1 : 2),
        backward_(call.Tensor("grad_out").defined()) {}

  void Run() {
    if (!HasIndependentHeads() || !MayBeLong(Guess())) {
      call_.RunWhole();
      return;
    }
    const double joined = static_cast<double>(query_.nbytes()) * (backward_ ? 3 : 1);
    OperatorScope scope(call_.Key(), Guess(), GuessNanoseconds(0, 2 * joined));
    const Heads piece = PieceFor(scope.pieces());
    if (piece.sequences == sequences() && piece.groups == groups()) {
      call_.RunWhole();
      return;
    }
    scope.MarkCut();
    for (std::int64_t sequence = 0; sequence < sequences(); sequence += piece.sequences) {
      for (std::int64_t group = 0; group < groups(); group += piece.groups) {
        RunPiece({sequence, std::min(piece.sequences, sequences() - sequence), group,
                  std::min(piece.groups, groups() - group)});
      }
    }
    call_.Return(std::move(results_));
  }

 private:
  [[nodiscard]] std::int64_t sequences() const { return query_.size(0); }
  [[nodiscard]] std::int64_t groups() const { return key_.size(head_axis_); }

  // Dropout draws its numbers by position, and packed sequences have tables of their own.
  [[nodiscard]] bool HasIndependentHeads() const {
    for (const char* name :
         {"cum_seq_q", "cu_seqlens_q", "seqlen_k", "seqused_k", "alibi_slopes"}) {
      if (const at::Tensor table = call_.Tensor(name); table.defined() && table.numel() != 0) {
        return false;
      }
    }
    const c10::IValue debug = call_.Argument("return_debug_mask");
    if (call_.Argument("dropout_p").toDouble() != 0 || (debug.isBool() && debug.toBool()) ||
        query_.dim() != 4 || key_.dim() != 4 || key_.numel() == 0 || query_.numel() == 0 ||
        !key_.sizes().equals(value_.sizes()) || key_.size(0) != sequences() ||
        key_.size(3) != query_.size(3) || query_.size(head_axis_) % groups() != 0) {
      return false;
    }
    return std::ranges::all_of(std::array{"bias", "attn_bias"}, [this](const char* name) {
      const at::Tensor bias = call_.Tensor(name);
      return !bias.defined() ||
             (bias.dim() == 4 && (bias.size(0) == 1 || bias.size(0) == sequences()) &&
              (bias.size(1) == 1 || bias.size(1) == query_.size(head_axis_)));
    });
  }

  // As if it were causal.
  [[nodiscard]] double Guess() const {
    const auto keys = static_cast<double>(key_.size(3 - head_axis_));
    return GuessNanoseconds((backward_ ? 2.5 : 1) * static_cast<double>(query_.nbytes()) * keys,
                            static_cast<double>(query_.nbytes() + (2 * key_.nbytes())));
  }

  [[nodiscard]] Heads PieceFor(std::int64_t pieces) const {
    const std::int64_t blocks_in_group =
        query_.size(head_axis_) / groups() *
        DivideRoundingUp(query_.size(3 - head_axis_), kQueriesPerBlock);
    const std::int64_t all = sequences() * groups();
    std::int64_t least = DivideRoundingUp(kLeastBlocks, blocks_in_group);
    if (least > groups()) least = DivideRoundingUp(least, groups()) * groups();
    const std::int64_t each = std::min(std::max(PieceLength(all, pieces), least), all);
    return {.sequences = std::max<std::int64_t>(each / groups(), 1),
            .groups = std::min(each, groups())};
  }

  // A size of 1 is broadcast.
  [[nodiscard]] at::Tensor PartOf(at::Tensor tensor, std::int64_t axis, const Heads& heads) const {
    if (tensor.size(0) != 1) tensor = tensor.narrow(0, heads.sequence, heads.sequences);
    const std::int64_t each = tensor.size(axis) / groups();
    return each == 0 ? tensor : tensor.narrow(axis, heads.group * each, heads.groups * each);
  }

  void RunPiece(const Heads& heads) {
    c10::Stack arguments = call_.CopyArguments();
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!arguments[i].isTensor() || !arguments[i].toTensor().defined()) continue;
      const at::Tensor whole = arguments[i].toTensor();
      const std::string& name = call_.op().schema().arguments()[i].name();
      if (name == "logsumexp") {
        arguments[i] = PartOf(whole, 1, heads).contiguous();
      } else if (whole.dim() == 4) {
        arguments[i] = PartOf(whole, name.ends_with("bias") ? 1 : head_axis_, heads);
      }
    }
    const c10::Stack parts = call_.Run(call_.op(), std::move(arguments));
    if (results_.empty()) AllocateResults(parts);
    for (std::size_t i = 0; i < (backward_ ? 3U : 2U); ++i) {
      const at::Tensor& result = results_[i].toTensor();
      if (!result.defined() || result.numel() == 0) continue;
      PartOf(result, i == 1 && !backward_ ? 1 : head_axis_, heads).copy_(parts[i].toTensor());
    }
  }

  // Compiled programs rely on the layouts that the whole operator would give.
  void AllocateResults(const c10::Stack& first) {
    results_ = first;
    const bool contiguous = call_.op().operator_name().name.find("efficient") != std::string::npos;
    results_[0] = contiguous ? query_.new_empty(query_.sizes()) : at::empty_like(query_);
    if (backward_) {
      results_[1] = at::empty_like(key_);
      results_[2] = at::empty_like(value_);
    } else if (const at::Tensor& sums = first[1].toTensor(); sums.defined() && sums.dim() >= 3) {
      std::vector<std::int64_t> sizes = sums.sizes().vec();
      sizes[0] = sequences();
      sizes[1] = query_.size(head_axis_);
      results_[1] = sums.new_empty(sizes);
    }
  }

  Call& call_;
  at::Tensor query_;
  at::Tensor key_;
  at::Tensor value_;
  std::int64_t head_axis_;
  bool backward_;
  c10::Stack results_;
};

void CutAttention(Call& call) { Attention(call).Run(); }

}  // namespace

// A package calls the operators above these directly, and those come here through the dispatcher.
TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  for (const char* name :
       {"_flash_attention_forward", "_efficient_attention_forward", "_cudnn_attention_forward",
        "_flash_attention_backward", "_cudnn_attention_backward"}) {
    Hook<CutAttention>(library, name);
  }
}

}  // namespace laneway::pytorch

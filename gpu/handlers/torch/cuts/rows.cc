// Cuts the operators that treat each row or image of a tensor by itself, along its outermost axis.
// They are long only on gigabytes, such as a language model's logits.
#include <ATen/ExpandUtils.h>

#include <numeric>

#include "gpu/handlers/torch/cuts/call.h"

namespace laneway::pytorch {
namespace {

enum class Reach : std::uint8_t {
  kElement,  // Inputs are broadcast.
  kAxis,     // It reads along the axis `dim`.
  kImage,
};

struct RowOperator {
  const char* name;
  const char* into;  // The form that is given its results' memory. Null if it works in place.
  Reach reach = Reach::kElement;
};

constexpr auto kRowOperators = std::to_array<RowOperator>({
    {"copy_", nullptr},
    {"fill_.Scalar", nullptr},
    {"add_.Tensor", nullptr},
    {"clamp_min_", nullptr},
    {"add.Tensor", "out"},
    {"mul.Tensor", "out"},
    {"clamp_min", "out"},
    {"threshold_backward", "grad_input"},
    {"gelu", "out"},
    {"gelu_backward", "grad_input"},
    {"silu", "out"},
    {"silu_backward", "grad_input"},
    {"_softmax", "out", Reach::kAxis},
    {"_softmax_backward_data", "out", Reach::kAxis},
    {"_log_softmax", "out", Reach::kAxis},
    {"_log_softmax_backward_data", "out", Reach::kAxis},
    {"max_pool2d_with_indices", "out", Reach::kImage},
    {"max_pool2d_with_indices_backward", "grad_input", Reach::kImage},
});

class Rows {
 public:
  Rows(Call& call, const RowOperator& kind) : call_(call), kind_(kind) {}

  void Run() {
    double bytes = 0;
    for (const c10::IValue& value : call_.arguments()) {
      if (!value.isTensor()) continue;
      const at::Tensor& tensor = value.toTensor();
      bytes += static_cast<double>(tensor.nbytes());
      if (largest_ == nullptr || tensor.numel() > largest_->numel()) largest_ = &tensor;
    }
    const double guess =
        GuessNanoseconds(0, bytes + (kind_.into != nullptr ? largest_->nbytes() : 0));
    if (!MayBeLong(guess) || !FindAxis()) {
      call_.RunWhole();
      return;
    }
    OperatorScope scope(call_.Key(), guess);
    // A piece that began at an odd address would get slower kernels.
    constexpr std::int64_t kAlignment = 16;
    const std::int64_t unit = kAlignment / std::gcd(kAlignment, largest_->numel() / rows_);
    const std::int64_t each = PieceLength(DivideRoundingUp(rows_, unit), scope.pieces()) * unit;
    if (each >= rows_) {
      call_.RunWhole();
      return;
    }
    scope.MarkCut();
    call_.Return(kind_.into != nullptr ? RunInto(unit, each) : RunInPlace(each));
  }

 private:
  // The axis of `tensor` that is cut, or a negative number if every piece takes all of it.
  [[nodiscard]] std::int64_t AxisOf(const at::Tensor& tensor) const {
    const std::int64_t axis = axis_ - (largest_->dim() - tensor.dim());
    return axis >= 0 && tensor.size(axis) != 1 ? axis : -1;
  }

  // The first axis of more than one row, if it is the outermost in every input. Then it is so in
  // the results too, whatever layout the operator gives them.
  bool FindAxis() {
    while (largest_->size(axis_) == 1) ++axis_;
    rows_ = largest_->size(axis_);
    if (kind_.reach == Reach::kImage && (axis_ != 0 || largest_->dim() != 4)) return false;
    if (kind_.reach == Reach::kAxis &&
        c10::maybe_wrap_dim(call_.Argument("dim").toInt(), largest_->dim()) == axis_) {
      return false;
    }
    const at::Tensor& first = call_.arguments().front().toTensor();
    if (kind_.into == nullptr && largest_ != &first) return false;
    return std::ranges::all_of(call_.arguments(), [&](const c10::IValue& value) {
      if (!value.isTensor()) return true;
      const at::Tensor& tensor = value.toTensor();
      if (tensor.has_names()) return false;
      if (kind_.into == nullptr && &tensor != &first && tensor.is_alias_of(first)) return false;
      if (tensor.dim() == 0) return kind_.reach == Reach::kElement;
      const bool matches = kind_.reach == Reach::kElement
                               ? at::is_expandable_to(tensor.sizes(), largest_->sizes())
                               : tensor.dim() == largest_->dim() && tensor.size(axis_) == rows_;
      if (!matches || tensor.device() != largest_->device()) return false;
      const std::int64_t axis = AxisOf(tensor);
      return axis < 0 || (tensor.is_non_overlapping_and_dense() &&
                          tensor.stride(axis) * rows_ == tensor.numel());
    });
  }

  [[nodiscard]] c10::Stack ArgumentsFor(std::int64_t from, std::int64_t to) const {
    c10::Stack arguments = call_.CopyArguments();
    for (c10::IValue& value : arguments) {
      const std::int64_t axis = value.isTensor() ? AxisOf(value.toTensor()) : -1;
      if (axis >= 0) value = value.toTensor().slice(axis, from, to);
    }
    return arguments;
  }

  [[nodiscard]] c10::Stack RunInPlace(std::int64_t each) const {
    for (std::int64_t row = 0; row < rows_; row += each) {
      call_.Run(call_.op(), ArgumentsFor(row, row + each));
    }
    return {call_.arguments().front()};
  }

  // The first few rows show the results' types and layouts.
  [[nodiscard]] c10::Stack RunInto(std::int64_t few, std::int64_t each) const {
    const c10::OperatorHandle into = c10::Dispatcher::singleton().findSchemaOrThrow(
        call_.op().operator_name().name.c_str(), kind_.into);
    c10::Stack results = call_.Run(call_.op(), ArgumentsFor(0, few));
    for (c10::IValue& result : results) {
      const at::Tensor start = result.toTensor();
      std::vector<std::int64_t> sizes = start.sizes().vec();
      std::vector<std::int64_t> strides = start.strides().vec();
      sizes[axis_] = rows_;
      strides[axis_] = start.numel() / few;
      std::fill_n(strides.begin(), axis_, strides[axis_] * rows_);
      result = start.new_empty_strided(sizes, strides);
      result.toTensor().slice(axis_, 0, few).copy_(start);
    }
    for (std::int64_t row = few; row < rows_; row += each) {
      c10::Stack arguments = ArgumentsFor(row, row + each);
      for (const c10::IValue& result : results) {
        arguments.emplace_back(result.toTensor().slice(axis_, row, row + each));
      }
      call_.Run(into, std::move(arguments));
    }
    return results;
  }

  Call& call_;
  const RowOperator& kind_;
  const at::Tensor* largest_ = nullptr;  // The first of them.
  std::int64_t axis_ = 0;
  std::int64_t rows_ = 0;
};

template <std::size_t kIndex>
void CutRows(Call& call) {
  Rows(call, kRowOperators[kIndex]).Run();
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    (Hook<CutRows<kIndex>>(library, kRowOperators[kIndex].name), ...);
  }(std::make_index_sequence<kRowOperators.size()>());
}

}  // namespace laneway::pytorch

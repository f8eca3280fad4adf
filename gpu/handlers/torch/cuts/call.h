// One call of a PyTorch operator, which may be run in pieces. The library that these files make is
// loaded by the launch gates into any process that has this release of PyTorch.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>

#include <bit>
#include <span>

#include "gpu/handlers/torch/operator_hook.h"
#include "gpu/launch_gates/launch_gates.h"

namespace laneway::pytorch {

class Call {
 public:
  Call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack& stack)
      : op_(op), keys_(keys), stack_(stack) {}

  // Whether this thread's operators are being cut, and this one is on plain tensors on a GPU.
  [[nodiscard]] bool MayBeCut() const {
    return LanewayPieceNanoseconds() != 0 &&
           (keys_ & kBackendKeys).highestPriorityTypeId() == c10::DispatchKey::CUDA;
  }

  [[nodiscard]] const c10::OperatorHandle& op() const { return op_; }
  [[nodiscard]] std::span<const c10::IValue> arguments() const {
    return std::span(stack_).last(op_.schema().arguments().size());
  }
  [[nodiscard]] c10::Stack CopyArguments() const {
    return {arguments().begin(), arguments().end()};
  }
  // None if the operator has no such argument.
  [[nodiscard]] c10::IValue Argument(const char* name) const {
    const std::optional<int> index = op_.schema().argumentIndexWithName(name);
    return index ? arguments()[*index] : c10::IValue();
  }
  // Undefined if it has no such tensor.
  [[nodiscard]] at::Tensor Tensor(const char* name) const {
    const c10::IValue value = Argument(name);
    return value.isTensor() ? value.toTensor() : at::Tensor();
  }

  [[nodiscard]] std::uint64_t Key() const {
    std::uint64_t key = std::hash<c10::OperatorHandle>()(op_);
    const auto mix = [&key](const auto& values) {
      for (const std::int64_t value : values) key = MixKey(key, value);
    };
    for (const c10::IValue& value : arguments()) {
      if (value.isIntList()) mix(value.toIntList());
      if (value.isBool()) key = MixKey(key, value.toBool() ? 1 : 2);
      if (!value.isTensor() || !value.toTensor().defined()) continue;
      mix(value.toTensor().sizes());
      mix(value.toTensor().strides());
      key = MixKey(key, static_cast<std::uint64_t>(value.toTensor().scalar_type()));
    }
    return key;
  }

  void RunWhole() { CallBackend(op_, keys_, &stack_); }
  // Returns the results of `op`, which is this operator or another form of it.
  c10::Stack Run(const c10::OperatorHandle& op, c10::Stack arguments) const {
    CallBackend(op, keys_, &arguments);
    return arguments;
  }
  void Return(c10::Stack results) {
    torch::jit::drop(stack_, op_.schema().arguments().size());
    std::ranges::move(results, std::back_inserter(stack_));
  }

 private:
  const c10::OperatorHandle& op_;
  c10::DispatchKeySet keys_;
  c10::Stack& stack_;
};

// The length of each piece. Counts are powers of two, since cuDNN makes a plan for each new shape.
inline std::int64_t PieceLength(std::int64_t length, std::int64_t pieces) {
  const auto count =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(pieces + (pieces / 2))));
  return DivideRoundingUp(length, count);
}

template <void (*kCut)(Call&)>
void OfferToCut(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  Call call(op, keys, *stack);
  if (!call.MayBeCut()) {
    call.RunWhole();
    return;
  }
  // Autograd has recorded the whole operator already.
  const at::AutoDispatchBelowADInplaceOrView unrecorded;
  kCut(call);
}

// Registers `kCut`, which must run the call whole or in pieces, for an operator.
template <void (*kCut)(Call&)>
void Hook(torch::Library& library, const char* name) {
  library.impl(name, torch::CppFunction::makeFromBoxedFunction<&OfferToCut<kCut>>());
}

}  // namespace laneway::pytorch

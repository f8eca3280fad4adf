// Stands in for one of libtorch's operators, for TorchScript and packages alike.
//
// Every call passes the BackendSelect key, where few operators have a kernel of their own. A boxed
// function that is registered there sees the arguments before the device's kernel does.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace laneway::pytorch {

inline constexpr c10::DispatchKeySet kBackendKeys(c10::DispatchKeySet::FULL_AFTER,
                                                  c10::DispatchKey::BackendSelect);

// Goes on to the operator's own kernel.
inline void CallBackend(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        c10::Stack* stack) {
  op.redispatchBoxed(keys & kBackendKeys, stack);
}

inline const c10::IValue& ArgumentOf(const c10::OperatorHandle& op, const c10::Stack& stack,
                                     const char* name) {
  return torch::jit::peek(stack, op.schema().argumentIndexWithName(name).value(),
                          op.schema().arguments().size());
}

}  // namespace laneway::pytorch

// The handler's own refusals.
#pragma once

#include "core/base/text.h"
#include "laneway/handler_setup.hpp"

namespace laneway::onnx {

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw HandlerError(LANEWAY_INVALID, Cat(parts...));
}

}  // namespace laneway::onnx

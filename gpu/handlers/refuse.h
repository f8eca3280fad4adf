// How the handlers in this tree refuse a configuration, a file or a message.
#pragma once

#include "core/base/text.h"
#include "laneway/handler_setup.hpp"

namespace laneway {

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw HandlerError(LANEWAY_INVALID, Cat(parts...));
}

}  // namespace laneway

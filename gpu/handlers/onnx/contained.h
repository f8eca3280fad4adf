// Calling code that may end the process.
#pragma once

#include <functional>

namespace laneway::onnx {

// Runs `work` on a thread of its own, waits for it, and rethrows what it throws. If `work` calls
// std::terminate, as a destructor that throws does, that thread stops for ever and this returns
// false. The caller must then never use or destroy what `work` was using.
[[nodiscard]] bool RunContained(const std::function<void()>& work);

}  // namespace laneway::onnx

// The operators that check a lookup's indices, which lookups.h puts into a graph. The host's fails
// the run. The GPU's cannot, so it turns a bad index into 0 and refuses the batch.
#pragma once

#include <cstdint>
#include <span>

#include "gpu/handlers/onnx/runtime.h"

namespace laneway::onnx {

void AddIndexChecks(OrtSessionOptions* options);

// While it lasts, a check that this thread puts on the GPU reports a bad index by writing the
// refusal of its number to `refused`. With none, as in the trials at load, it reports nothing.
class RefusalScope {
 public:
  RefusalScope(std::int32_t* refused, std::span<const std::int32_t> refusals);
  RefusalScope(const RefusalScope&) = delete;
  RefusalScope& operator=(const RefusalScope&) = delete;
  ~RefusalScope();
};

}  // namespace laneway::onnx

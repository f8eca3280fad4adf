// Works out, from the shapes of one run, which values a length or an offset may have.
#pragma once

#include <cstdint>
#include <optional>

#include "gpu/handlers/onnx/length_uses.h"
#include "gpu/handlers/onnx/values.h"

namespace laneway::onnx {

// The inputs that a LengthUse names.
struct Operands {
  Dims values;
  Dims table;
  std::optional<Dims> other;
  std::optional<std::int64_t> scalar;
};

struct Interval {
  std::int64_t first = 0;
  std::int64_t end = 0;  // One past the last.
};

// It is empty if the shapes alone make the run invalid. Throws for shapes that the operator cannot
// take, and for a form of the values that a GPU would use unchecked.
Interval IntervalOf(Bound bound, std::int64_t axis, const Operands& operands, bool on_gpu);

}  // namespace laneway::onnx

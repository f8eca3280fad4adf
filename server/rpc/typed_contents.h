// Tensors that a client sends as repeated fields, not as raw bytes.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "core/tensor.h"

namespace laneway {

// The raw form of a serialised InferTensorContents. It allocates only that, where protobuf would
// take up to twenty times the input. INVALID_ARGUMENT if the type's own field has not exactly the
// shape's elements, if another field has any, or if a value is out of the type's range.
absl::StatusOr<std::string> PackContents(std::string_view contents, DataType type, ShapeView shape);

}  // namespace laneway

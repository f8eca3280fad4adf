// Tensors that a client sends as repeated fields, not as raw bytes.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "core/tensor.h"
#include "proto/inference.pb.h"

namespace laneway {

// The raw form. INVALID_ARGUMENT if the type's own field has not exactly the shape's elements, if
// another field has any, or if a value is out of the type's range.
absl::StatusOr<std::string> PackContents(const inference::InferTensorContents& contents,
                                         DataType type, ShapeView shape);

}  // namespace laneway

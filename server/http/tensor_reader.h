// Reads a tensor's elements from JSON. It throws as json_reader.h does.
#pragma once

#include "core/tensor/tensor.h"
#include "server/http/json_reader.h"

namespace laneway::http {

struct JsonTensor {
  std::string data;  // Packed.
  Shape nesting;     // The sizes of its arrays, outermost first. Empty for a bare value.
  std::uint64_t elements = 0;
};

// A float is rounded to the nearest value of its type. Any other value that the type cannot hold is
// rejected, with its index and spelling. `earlier_bytes` of `max_message` are taken already.
JsonTensor ReadTensor(JsonValue value, DataType type, std::uint64_t earlier_bytes,
                      std::uint64_t max_message);

// The shape of so many elements that came without one: the last size that varies takes what is left
// over, and any others are 1.
Shape ShapeFor(const TensorSpec& spec, std::uint64_t elements);

}  // namespace laneway::http

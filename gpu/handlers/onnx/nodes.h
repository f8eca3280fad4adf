// Reads the inputs and attributes of a node in a file.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "proto/onnx_model.pb.h"

namespace laneway::onnx {

inline constexpr std::string_view kMicrosoft = "com.microsoft";
// GroupQueryAttention has this input if its queries are padded.
inline constexpr int kQueryLengthsInput = 16;

inline bool HasInput(const file::Node& node, int at) {
  return at < node.input_size() && !node.input(at).empty();
}

// Null if the node does not have it.
inline const file::Attribute* AttributeOf(const file::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &file::Attribute::name);
  return found != node.attribute().end() ? &*found : nullptr;
}

inline std::int64_t IntegerOf(const file::Node& node, std::string_view name,
                              std::int64_t otherwise) {
  const file::Attribute* attribute = AttributeOf(node, name);
  return attribute != nullptr ? attribute->integer() : otherwise;
}

}  // namespace laneway::onnx

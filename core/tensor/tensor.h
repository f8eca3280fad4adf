// Tensor descriptions, with arithmetic that is safe on untrusted shapes.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "laneway/datatype.h"

namespace laneway {

inline constexpr int kMaxRank = 8;
inline constexpr int kMaxTensors = 256;  // Inputs of one model, and outputs likewise.
inline constexpr std::int64_t kAnySize = -1;

using Shape = absl::InlinedVector<std::int64_t, 4>;
using ShapeView = std::span<const std::int64_t>;

// What a model takes or gives. Dimensions of kAnySize vary from message to message.
struct TensorSpec {
  std::string name;
  DataType type = DataType::kFp32;
  Shape shape;
  bool optional = false;  // An input that a message may leave out.

  bool operator==(const TensorSpec&) const = default;
};

// Rounds up, and cannot overflow. `amount` is not negative, and `by` is positive.
template <std::integral Int>
constexpr Int DivideUp(Int amount, std::type_identity_t<Int> by) {
  return (amount / by) + (amount % by == 0 ? 0 : 1);
}

// Both fail with INVALID_ARGUMENT on a negative dimension or an overflow; a zero is allowed.
absl::StatusOr<std::uint64_t> ElementCount(ShapeView shape);
absl::StatusOr<std::uint64_t> ByteSize(DataType type, ShapeView shape);  // 0 for BYTES.

// Checks that `data` is exactly one packed tensor of this type and shape.
absl::Status CheckTensorData(DataType type, ShapeView shape, std::string_view data);
// The same, for any type but BYTES.
absl::Status CheckTensorSize(DataType type, ShapeView shape, std::uint64_t bytes);

bool ShapeMatches(ShapeView declared, ShapeView actual);

std::string FormatShape(ShapeView shape);  // "[-1,512]"

// Adds one number to a packed tensor of its type.
template <typename T>
void AppendPacked(T value, std::string& data) {
  data.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Adds one element to a packed BYTES tensor.
void AppendBytesElement(std::string_view element, std::string& data);

// The elements of a packed BYTES tensor, as views into it.
absl::StatusOr<std::vector<std::string_view>> SplitBytesElements(std::string_view data);

}  // namespace laneway

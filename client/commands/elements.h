// The numbers in a tensor, whatever their type. Nothing here takes BYTES.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "laneway/client/messages.h"

namespace laneway::client {

using Number = std::variant<bool, std::int64_t, std::uint64_t, double>;

bool IsFloatingPoint(DataType type);

std::size_t NumberCount(const Tensor& tensor);
Number NumberAt(const Tensor& tensor, std::size_t index);
double FloatAt(const Tensor& tensor, std::size_t index);  // For the floating-point types.

// Rounds to the nearest value of a floating-point type.
void AppendFloat(DataType type, double value, std::string& data);

// INVALID_ARGUMENT if `text` is not a number that the type can hold.
absl::Status AppendNumber(DataType type, std::string_view text, std::string& data);

}  // namespace laneway::client

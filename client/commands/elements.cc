#include "client/commands/elements.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/base/text.h"
#include "core/tensor/short_floats.h"
#include "core/tensor/tensor.h"

namespace laneway::client {
namespace {

template <typename T>
T LoadElement(const Tensor& tensor, std::size_t index) {
  T value{};
  std::memcpy(&value, tensor.data.data() + (index * sizeof value), sizeof value);
  return value;
}

template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  return error == std::errc() && stop == end;
}

template <typename T>
bool AppendInteger(std::string_view text, std::string& data) {
  T value{};
  if (!ParseWhole(text, value)) return false;
  AppendPacked(value, data);
  return true;
}

bool AppendParsedFloat(DataType type, std::string_view text, std::string& data) {
  double value = 0;
  if (!ParseWhole(text, value)) return false;
  Tensor rounded{.type = type};
  AppendFloat(type, value, rounded.data);
  if (std::isfinite(value) && !std::isfinite(FloatAt(rounded, 0))) return false;
  data += rounded.data;
  return true;
}

bool AppendParsed(DataType type, std::string_view text, std::string& data) {
  switch (type) {
    case DataType::kBool:
      return (text == "0" || text == "1") && AppendInteger<std::uint8_t>(text, data);
    case DataType::kUint8:
      return AppendInteger<std::uint8_t>(text, data);
    case DataType::kUint16:
      return AppendInteger<std::uint16_t>(text, data);
    case DataType::kUint32:
      return AppendInteger<std::uint32_t>(text, data);
    case DataType::kUint64:
      return AppendInteger<std::uint64_t>(text, data);
    case DataType::kInt8:
      return AppendInteger<std::int8_t>(text, data);
    case DataType::kInt16:
      return AppendInteger<std::int16_t>(text, data);
    case DataType::kInt32:
      return AppendInteger<std::int32_t>(text, data);
    case DataType::kInt64:
      return AppendInteger<std::int64_t>(text, data);
    default:
      return AppendParsedFloat(type, text, data);
  }
}

}  // namespace

bool IsFloatingPoint(DataType type) {
  return type == DataType::kFp16 || type == DataType::kBf16 || type == DataType::kFp32 ||
         type == DataType::kFp64;
}

std::size_t NumberCount(const Tensor& tensor) {
  return tensor.data.size() / ElementSize(tensor.type);
}

Number NumberAt(const Tensor& tensor, std::size_t index) {
  switch (tensor.type) {
    case DataType::kBool:
      return LoadElement<std::uint8_t>(tensor, index) != 0;
    case DataType::kUint8:
      return std::uint64_t{LoadElement<std::uint8_t>(tensor, index)};
    case DataType::kUint16:
      return std::uint64_t{LoadElement<std::uint16_t>(tensor, index)};
    case DataType::kUint32:
      return std::uint64_t{LoadElement<std::uint32_t>(tensor, index)};
    case DataType::kUint64:
      return LoadElement<std::uint64_t>(tensor, index);
    case DataType::kInt8:
      return std::int64_t{LoadElement<std::int8_t>(tensor, index)};
    case DataType::kInt16:
      return std::int64_t{LoadElement<std::int16_t>(tensor, index)};
    case DataType::kInt32:
      return std::int64_t{LoadElement<std::int32_t>(tensor, index)};
    case DataType::kInt64:
      return LoadElement<std::int64_t>(tensor, index);
    default:
      return FloatAt(tensor, index);
  }
}

double FloatAt(const Tensor& tensor, std::size_t index) {
  if (tensor.type == DataType::kFp32) return LoadElement<float>(tensor, index);
  if (tensor.type == DataType::kFp64) return LoadElement<double>(tensor, index);
  const std::uint32_t bits = LoadElement<std::uint16_t>(tensor, index);
  return tensor.type == DataType::kFp16 ? FromHalf(bits) : FromBf16(bits);
}

void AppendFloat(DataType type, double value, std::string& data) {
  const auto single = static_cast<float>(value);
  if (type == DataType::kFp32) {
    AppendPacked(single, data);
  } else if (type == DataType::kFp64) {
    AppendPacked(value, data);
  } else {
    AppendPacked(type == DataType::kFp16 ? ToHalf(single) : ToBf16(single), data);
  }
}

absl::Status AppendNumber(DataType type, std::string_view text, std::string& data) {
  if (AppendParsed(type, text, data)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat(Quote(text), " is not a number that ", DataTypeName(type), " can hold"));
}

}  // namespace laneway::client

// The element types of the Open Inference Protocol.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace laneway {

enum class DataType : std::int32_t {
  kBool = 1,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFp16,
  kFp32,
  kFp64,
  kBytes,  // Each element is a little-endian uint32 length, then that many bytes.
  kBf16,
};

struct DataTypeInfo {
  DataType type;
  std::string_view name;
  std::size_t size;
};

inline constexpr std::array<DataTypeInfo, 14> kDataTypes = {{
    {DataType::kBool, "BOOL", 1},
    {DataType::kUint8, "UINT8", 1},
    {DataType::kUint16, "UINT16", 2},
    {DataType::kUint32, "UINT32", 4},
    {DataType::kUint64, "UINT64", 8},
    {DataType::kInt8, "INT8", 1},
    {DataType::kInt16, "INT16", 2},
    {DataType::kInt32, "INT32", 4},
    {DataType::kInt64, "INT64", 8},
    {DataType::kFp16, "FP16", 2},
    {DataType::kFp32, "FP32", 4},
    {DataType::kFp64, "FP64", 8},
    {DataType::kBytes, "BYTES", 0},
    {DataType::kBf16, "BF16", 2},
}};

// The protocol's spelling, such as "FP32".
constexpr std::string_view DataTypeName(DataType type) {
  return kDataTypes.at(static_cast<std::size_t>(type) - 1).name;
}

// Bytes an element; 0 for BYTES, whose elements vary.
constexpr std::size_t ElementSize(DataType type) {
  return kDataTypes.at(static_cast<std::size_t>(type) - 1).size;
}

// Takes the protocol's spelling only.
constexpr std::optional<DataType> ParseDataType(std::string_view name) {
  for (const DataTypeInfo& info : kDataTypes) {
    if (info.name == name) return info.type;
  }
  return std::nullopt;
}

}  // namespace laneway

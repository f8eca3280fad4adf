#include "server/http/tensor_reader.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "core/base/text.h"
#include "core/tensor/short_floats.h"
#include "core/tensor/tensor.h"
#include "server/service/validation.h"

namespace laneway::http {
namespace {

template <typename T>
bool ReadInteger(JsonValue& value, std::string& data) {
  std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t> wide = 0;
  if (value.get(wide) != simdjson::SUCCESS || !std::in_range<T>(wide)) return false;
  AppendPacked(static_cast<T>(wide), data);
  return true;
}

// A double that lies halfway between two floats may have been rounded to there, so the text
// decides.
float NearestFloat(double wide, std::string_view text) {
  constexpr std::uint64_t kBelowHalfway = (std::uint64_t{1} << 28U) - 1;
  auto nearest = static_cast<float>(wide);
  if (nearest != wide && (std::bit_cast<std::uint64_t>(wide) & kBelowHalfway) == 0) {
    std::from_chars(text.data(), text.data() + text.size(), nearest);
  }
  return nearest;
}

// An inexact result is odd, and so never a tie when it is rounded again to fewer bits.
float RoundToOdd(double wide) {
  const auto nearest = static_cast<float>(wide);
  if (nearest == wide || (std::bit_cast<std::uint32_t>(nearest) & 1U) != 0) return nearest;
  return std::nextafter(nearest, wide < nearest ? -INFINITY : INFINITY);
}

bool ReadFloat(JsonValue& value, DataType type, std::string& data) {
  const std::string_view text = value.raw_json_token();
  double wide = 0;
  if (value.get(wide) != simdjson::SUCCESS) return false;
  if (type == DataType::kFp64) {
    AppendPacked(wide, data);
    return true;
  }
  if (type == DataType::kFp32) {
    const float single = NearestFloat(wide, text);
    AppendPacked(single, data);
    return std::isfinite(single);
  }
  const bool half = type == DataType::kFp16;
  const std::uint16_t bits = half ? ToHalf(RoundToOdd(wide)) : ToBf16(RoundToOdd(wide));
  AppendPacked(bits, data);
  return std::isfinite(half ? FromHalf(bits) : FromBf16(bits));
}

// False if the type cannot hold the value.
bool ReadElement(JsonValue& value, DataType type, std::string& data) {
  switch (type) {
    case DataType::kBool: {
      bool truth = false;
      if (value.get(truth) != simdjson::SUCCESS) return false;
      data.push_back(truth ? 1 : 0);
      return true;
    }
    case DataType::kBytes: {
      std::string_view text;
      if (value.get(text) != simdjson::SUCCESS) return false;
      AppendBytesElement(text, data);
      return true;
    }
    case DataType::kUint8:
      return ReadInteger<std::uint8_t>(value, data);
    case DataType::kUint16:
      return ReadInteger<std::uint16_t>(value, data);
    case DataType::kUint32:
      return ReadInteger<std::uint32_t>(value, data);
    case DataType::kUint64:
      return ReadInteger<std::uint64_t>(value, data);
    case DataType::kInt8:
      return ReadInteger<std::int8_t>(value, data);
    case DataType::kInt16:
      return ReadInteger<std::int16_t>(value, data);
    case DataType::kInt32:
      return ReadInteger<std::int32_t>(value, data);
    case DataType::kInt64:
      return ReadInteger<std::int64_t>(value, data);
    default:
      return ReadFloat(value, type, data);
  }
}

struct TensorReader {
  void Read(JsonValue value, std::size_t depth) {
    constexpr const char* kRagged = "its arrays differ in length or in depth";
    Shape& nesting = tensor.nesting;
    if (!IsArray(value)) {
      if (depth != nesting.size()) Reject(kRagged);
      if (!ReadElement(value, type, tensor.data)) {
        Reject(Cat("element ", tensor.elements, " is ", Spelling(value), ", which ",
                   DataTypeName(type), " cannot hold"));
      }
      ++tensor.elements;
      if (earlier_bytes + tensor.data.size() > max_message) {
        Require(CheckRoom(earlier_bytes, tensor.data.size(), max_message));
      }
      return;
    }
    if (depth == kMaxRank) Reject(Cat("its arrays are nested over ", kMaxRank, " deep"));
    if (depth == nesting.size()) {
      if (tensor.elements != 0) Reject(kRagged);
      nesting.push_back(kAnySize);
    }
    std::int64_t items = 0;
    for (const JsonValue item : value.get_array()) {
      Read(item, depth + 1);
      ++items;
    }
    if (const auto before = std::exchange(nesting[depth], items);
        before != kAnySize && before != items) {
      Reject(kRagged);
    }
  }

  DataType type;
  std::uint64_t earlier_bytes;
  std::uint64_t max_message;
  JsonTensor tensor;
};

}  // namespace

JsonTensor ReadTensor(JsonValue value, DataType type, std::uint64_t earlier_bytes,
                      std::uint64_t max_message) {
  TensorReader reader{type, earlier_bytes, max_message};
  reader.Read(value, 0);
  return std::move(reader.tensor);
}

Shape ShapeFor(const TensorSpec& spec, std::uint64_t elements) {
  Shape shape = spec.shape;
  std::int64_t* last_free = nullptr;
  for (std::int64_t& size : shape) {
    if (size != kAnySize) continue;
    size = 1;
    last_free = &size;
  }
  const std::uint64_t fixed = Require(ElementCount(shape));
  if (last_free != nullptr && fixed != 0) *last_free = static_cast<std::int64_t>(elements / fixed);
  if (Require(ElementCount(shape)) == elements) return shape;
  Reject(
      Cat("its ", elements, " elements do not fill the model's shape, ", FormatShape(spec.shape)));
}

}  // namespace laneway::http

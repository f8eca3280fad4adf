#include "server/rpc/typed_contents.h"

#include <type_traits>
#include <utility>

#include "core/status.h"
#include "core/text.h"

namespace laneway {
namespace {

struct Packer {
  template <typename Element, typename Field>
  absl::StatusOr<std::string> Pack(const char* field_name, const Field& values) const {
    if (std::cmp_not_equal(values.size(), expected) || values.size() != given) {
      return absl::InvalidArgumentError(
          Cat(DataTypeName(type), ' ', FormatShape(shape), " needs ", expected, " values in ",
              field_name, " and none elsewhere, or raw_input_contents; it has ", values.size(),
              " there and ", given - values.size(), " elsewhere"));
    }
    std::string raw;
    raw.reserve(expected * ElementSize(type));
    for (const auto& value : values) {
      if constexpr (std::is_same_v<Element, std::string>) {
        AppendBytesElement(value, raw);
      } else {
        if constexpr (sizeof(Element) < sizeof value) {
          if (!std::in_range<Element>(value)) {
            return absl::InvalidArgumentError(
                Cat(value, " is out of range for ", DataTypeName(type)));
          }
        }
        const auto element = static_cast<Element>(value);
        raw.append(reinterpret_cast<const char*>(&element), sizeof element);
      }
    }
    return raw;
  }

  DataType type;
  ShapeView shape;
  std::uint64_t expected;
  std::int64_t given;  // In all fields together.
};

}  // namespace

absl::StatusOr<std::string> PackContents(const inference::InferTensorContents& contents,
                                         DataType type, ShapeView shape) {
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t expected, ElementCount(shape));
  const Packer packer{type, shape, expected,
                      std::int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
                          contents.int64_contents_size() + contents.uint_contents_size() +
                          contents.uint64_contents_size() + contents.fp32_contents_size() +
                          contents.fp64_contents_size() + contents.bytes_contents_size()};
  switch (type) {
    case DataType::kBool:
      return packer.Pack<bool>("bool_contents", contents.bool_contents());
    case DataType::kUint8:
      return packer.Pack<std::uint8_t>("uint_contents", contents.uint_contents());
    case DataType::kUint16:
      return packer.Pack<std::uint16_t>("uint_contents", contents.uint_contents());
    case DataType::kUint32:
      return packer.Pack<std::uint32_t>("uint_contents", contents.uint_contents());
    case DataType::kUint64:
      return packer.Pack<std::uint64_t>("uint64_contents", contents.uint64_contents());
    case DataType::kInt8:
      return packer.Pack<std::int8_t>("int_contents", contents.int_contents());
    case DataType::kInt16:
      return packer.Pack<std::int16_t>("int_contents", contents.int_contents());
    case DataType::kInt32:
      return packer.Pack<std::int32_t>("int_contents", contents.int_contents());
    case DataType::kInt64:
      return packer.Pack<std::int64_t>("int64_contents", contents.int64_contents());
    case DataType::kFp32:
      return packer.Pack<float>("fp32_contents", contents.fp32_contents());
    case DataType::kFp64:
      return packer.Pack<double>("fp64_contents", contents.fp64_contents());
    case DataType::kBytes:
      return packer.Pack<std::string>("bytes_contents", contents.bytes_contents());
    case DataType::kFp16:
    case DataType::kBf16:
      break;
  }
  if (expected == 0 && packer.given == 0) return "";
  return absl::InvalidArgumentError(Cat(DataTypeName(type), " travels in raw_input_contents only"));
}

}  // namespace laneway

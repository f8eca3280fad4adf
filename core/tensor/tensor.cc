#include "core/tensor/tensor.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor data is little-endian");

// Zeros are left out of the overflow check, so that no product of the other dimensions can
// overflow in a handler either.
absl::StatusOr<std::uint64_t> CheckedProduct(std::int64_t first, ShapeView shape) {
  std::int64_t product = std::max<std::int64_t>(first, 1);
  bool empty = first == 0;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      return absl::InvalidArgumentError(
          Cat("shape ", FormatShape(shape), " has a negative dimension"));
    }
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product)) {
      return absl::InvalidArgumentError(Cat("shape ", FormatShape(shape),
                                            " overflows the limit of ",
                                            std::numeric_limits<std::int64_t>::max()));
    }
  }
  return empty ? 0 : static_cast<std::uint64_t>(product);
}

template <typename Visit>
absl::Status ForEachBytesElement(std::string_view data, Visit visit) {
  for (std::size_t index = 0; !data.empty(); ++index) {
    std::uint32_t length = 0;
    if (data.size() >= sizeof length) std::memcpy(&length, data.data(), sizeof length);
    if (data.size() < sizeof length + length) {
      return absl::InvalidArgumentError(Cat(
          "BYTES element ", index, " is cut short: each is a 4-byte length, then that many bytes"));
    }
    visit(data.substr(sizeof length, length));
    data.remove_prefix(sizeof length + length);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::uint64_t> ElementCount(ShapeView shape) { return CheckedProduct(1, shape); }

absl::StatusOr<std::uint64_t> ByteSize(DataType type, ShapeView shape) {
  return CheckedProduct(static_cast<std::int64_t>(ElementSize(type)), shape);
}

absl::Status CheckTensorData(DataType type, ShapeView shape, std::string_view data) {
  if (type == DataType::kBytes) {
    LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t expected, ElementCount(shape));
    std::uint64_t found = 0;
    LANEWAY_RETURN_IF_ERROR(ForEachBytesElement(data, [&](std::string_view) { ++found; }));
    if (found == expected) return absl::OkStatus();
    return absl::InvalidArgumentError(Cat("BYTES ", FormatShape(shape), " needs ", expected,
                                          " elements, but the data has ", found));
  }
  return CheckTensorSize(type, shape, data.size());
}

absl::Status CheckTensorSize(DataType type, ShapeView shape, std::uint64_t bytes) {
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t expected, ByteSize(type, shape));
  if (bytes == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat(DataTypeName(type), " ", FormatShape(shape), " needs ",
                                        expected, " bytes, but the data has ", bytes));
}

bool ShapeMatches(ShapeView declared, ShapeView actual) {
  return std::ranges::equal(declared, actual, [](std::int64_t wanted, std::int64_t size) {
    return wanted == kAnySize ? size >= 0 : wanted == size;
  });
}

std::string FormatShape(ShapeView shape) {
  return Cat('[', absl::StrJoin(shape.begin(), shape.end(), ","), ']');
}

void AppendBytesElement(std::string_view element, std::string& data) {
  AppendPacked(static_cast<std::uint32_t>(element.size()), data);
  data.append(element);
}

absl::StatusOr<std::vector<std::string_view>> SplitBytesElements(std::string_view data) {
  std::vector<std::string_view> elements;
  LANEWAY_RETURN_IF_ERROR(
      ForEachBytesElement(data, [&](std::string_view element) { elements.push_back(element); }));
  return elements;
}

}  // namespace laneway

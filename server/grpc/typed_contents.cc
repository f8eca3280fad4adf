#include "server/grpc/typed_contents.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/inference.pb.h"

namespace laneway {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using Contents = inference::InferTensorContents;

CodedInputStream StreamOver(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

absl::Status MalformedContents() {
  return absl::InvalidArgumentError("its contents are not a well-formed InferTensorContents");
}

// The encoding of one value of a field.
WireFormatLite::WireType EncodingOf(int field) {
  if (field == Contents::kFp32ContentsFieldNumber) return WireFormatLite::WIRETYPE_FIXED32;
  if (field == Contents::kFp64ContentsFieldNumber) return WireFormatLite::WIRETYPE_FIXED64;
  if (field == Contents::kBytesContentsFieldNumber)
    return WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
  return WireFormatLite::WIRETYPE_VARINT;
}

// Visits each known field with its encoded values: a packed run of them, or a single one.
absl::Status ForEachRun(std::string_view contents, auto visit) {
  CodedInputStream input = StreamOver(contents);
  while (!input.ExpectAtEnd()) {
    const std::uint32_t tag = input.ReadTag();
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    const WireFormatLite::WireType encoding = WireFormatLite::GetTagWireType(tag);
    const bool delimited = encoding == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    int length = 0;
    if (field == 0 || (delimited && !input.ReadVarintSizeAsInt(&length)))
      return MalformedContents();
    const auto start = static_cast<std::size_t>(input.CurrentPosition());
    if (!(delimited ? input.Skip(length) : WireFormatLite::SkipField(&input, tag))) {
      return MalformedContents();
    }
    if (field > Contents::kBytesContentsFieldNumber) continue;
    if (!delimited && encoding != EncodingOf(field)) continue;
    const auto end = static_cast<std::size_t>(input.CurrentPosition());
    LANEWAY_RETURN_IF_ERROR(visit(field, contents.substr(start, end - start)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::uint64_t> CountValues(int field, std::string_view run) {
  const WireFormatLite::WireType encoding = EncodingOf(field);
  if (encoding == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) return 1;
  if (encoding == WireFormatLite::WIRETYPE_VARINT) {
    return std::ranges::count_if(run,
                                 [](char byte) { return static_cast<signed char>(byte) >= 0; });
  }
  const std::size_t width = encoding == WireFormatLite::WIRETYPE_FIXED32 ? 4 : 8;
  if (run.size() % width != 0) return MalformedContents();
  return run.size() / width;
}

// `Value` is the field's type, and `Element` the tensor's.
template <typename Value, typename Element>
absl::Status AppendIntegers(std::string_view run, DataType type, std::string& raw) {
  for (CodedInputStream input = StreamOver(run); !input.ExpectAtEnd();) {
    std::uint64_t bits = 0;
    if (!input.ReadVarint64(&bits)) return MalformedContents();
    const auto value = static_cast<Value>(bits);
    if constexpr (sizeof(Element) < sizeof value) {
      if (!std::in_range<Element>(value)) {
        return absl::InvalidArgumentError(Cat(value, " is out of range for ", DataTypeName(type)));
      }
    }
    AppendPacked(static_cast<Element>(value), raw);
  }
  return absl::OkStatus();
}

absl::Status AppendFloats(std::string_view run, DataType /*type*/, std::string& raw) {
  raw.append(run);
  return absl::OkStatus();
}

absl::Status AppendElement(std::string_view run, DataType /*type*/, std::string& raw) {
  AppendBytesElement(run, raw);
  return absl::OkStatus();
}

struct Packing {
  int field = 0;  // 0 if the type has none.
  absl::Status (*append)(std::string_view run, DataType type, std::string& raw) = AppendFloats;
};

Packing PackingOf(DataType type) {
  switch (type) {
    case DataType::kBool:
      return {Contents::kBoolContentsFieldNumber, AppendIntegers<bool, bool>};
    case DataType::kUint8:
      return {Contents::kUintContentsFieldNumber, AppendIntegers<std::uint32_t, std::uint8_t>};
    case DataType::kUint16:
      return {Contents::kUintContentsFieldNumber, AppendIntegers<std::uint32_t, std::uint16_t>};
    case DataType::kUint32:
      return {Contents::kUintContentsFieldNumber, AppendIntegers<std::uint32_t, std::uint32_t>};
    case DataType::kUint64:
      return {Contents::kUint64ContentsFieldNumber, AppendIntegers<std::uint64_t, std::uint64_t>};
    case DataType::kInt8:
      return {Contents::kIntContentsFieldNumber, AppendIntegers<std::int32_t, std::int8_t>};
    case DataType::kInt16:
      return {Contents::kIntContentsFieldNumber, AppendIntegers<std::int32_t, std::int16_t>};
    case DataType::kInt32:
      return {Contents::kIntContentsFieldNumber, AppendIntegers<std::int32_t, std::int32_t>};
    case DataType::kInt64:
      return {Contents::kInt64ContentsFieldNumber, AppendIntegers<std::int64_t, std::int64_t>};
    case DataType::kFp32:
      return {Contents::kFp32ContentsFieldNumber, AppendFloats};
    case DataType::kFp64:
      return {Contents::kFp64ContentsFieldNumber, AppendFloats};
    case DataType::kBytes:
      return {Contents::kBytesContentsFieldNumber, AppendElement};
    case DataType::kFp16:
    case DataType::kBf16:
      break;
  }
  return {};
}

}  // namespace

absl::StatusOr<std::string> PackContents(std::string_view contents, DataType type,
                                         ShapeView shape) {
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t expected, ElementCount(shape));
  const Packing packing = PackingOf(type);
  std::uint64_t own = 0;
  std::uint64_t others = 0;
  LANEWAY_RETURN_IF_ERROR(ForEachRun(contents, [&](int field, std::string_view run) {
    const absl::StatusOr<std::uint64_t> count = CountValues(field, run);
    (field == packing.field ? own : others) += count.value_or(0);
    return count.status();
  }));
  if (own != expected || others != 0) {
    if (packing.field == 0) {
      return absl::InvalidArgumentError(
          Cat(DataTypeName(type), " travels in raw_input_contents only"));
    }
    return absl::InvalidArgumentError(
        Cat(DataTypeName(type), ' ', FormatShape(shape), " needs ", expected, " values in ",
            Contents::descriptor()->FindFieldByNumber(packing.field)->name(),
            " and none elsewhere, or raw_input_contents; it has ", own, " there and ", others,
            " elsewhere"));
  }
  std::string raw;
  // A BYTES element's length takes four bytes in raw form. On the wire, its tag and length took at
  // least two.
  raw.reserve(type == DataType::kBytes ? contents.size() + (2 * own) : own * ElementSize(type));
  LANEWAY_RETURN_IF_ERROR(ForEachRun(contents, [&](int field, std::string_view run) {
    return field == packing.field ? packing.append(run, type, raw) : absl::OkStatus();
  }));
  return raw;
}

}  // namespace laneway

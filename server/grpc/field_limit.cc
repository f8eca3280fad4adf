#include "server/grpc/field_limit.h"

#include <absl/container/inlined_vector.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "core/base/text.h"

namespace laneway {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::internal::WireFormatLite;

struct Part {
  std::string_view wire;
  const Descriptor* type;
};

using Parts = absl::InlinedVector<Part, 32>;

// Counts one message's own fields, and leaves the messages within it in `parts`.
bool CountOwnFields(const Part& part, int& count, Parts& parts) {
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const std::uint8_t*>(part.wire.data()), static_cast<int>(part.wire.size()));
  for (int groups = 0; !input.ExpectAtEnd() && count <= kMaxFields; ++count) {
    const std::uint32_t tag = input.ReadTag();
    const WireFormatLite::WireType encoding = WireFormatLite::GetTagWireType(tag);
    if (encoding == WireFormatLite::WIRETYPE_START_GROUP) {
      ++groups;
    } else if (encoding == WireFormatLite::WIRETYPE_END_GROUP) {
      if (--groups < 0) return false;
    } else if (encoding != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (tag == 0 || !WireFormatLite::SkipField(&input, tag)) return false;
    } else {
      int length = 0;
      if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return false;
      const auto* field = part.type->FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
      if (field == nullptr || groups != 0) continue;
      if (field->is_packable()) count += length / 16;
      if (field->message_type() == nullptr) continue;
      const auto start = static_cast<std::size_t>(input.CurrentPosition() - length);
      parts.push_back(
          {part.wire.substr(start, static_cast<std::size_t>(length)), field->message_type()});
    }
  }
  return true;
}

}  // namespace

absl::Status CheckFieldCount(std::string_view wire, const Descriptor& type) {
  if (wire.size() <= std::size_t{2} * kMaxFields) return absl::OkStatus();
  int count = 0;
  for (Parts parts = {{wire, &type}}; !parts.empty();) {
    const Part next = parts.back();
    parts.pop_back();
    if (!CountOwnFields(next, count, parts)) {
      return absl::InvalidArgumentError("the request is not a well-formed protobuf message");
    }
  }
  if (count <= kMaxFields) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the request has over ", kMaxFields,
                                          " fields beside its tensors' data, which is the limit"));
}

}  // namespace laneway

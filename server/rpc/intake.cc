#include "server/rpc/intake.h"

#include <google/protobuf/io/coded_stream.h>

#include "core/text.h"
#include "core/units.h"
#include "proto/inference.pb.h"

namespace laneway {

std::string PeekModelName(google::protobuf::io::ZeroCopyInputStream& wire) {
  constexpr int kMostFields = 64;
  constexpr int kLongestName = 256;
  google::protobuf::io::CodedInputStream input(&wire);
  // Every field of the request is a tag, a length, and that many bytes.
  for (int field = 0, length = 0; field < kMostFields; ++field) {
    const std::uint32_t tag = input.ReadTag();
    if (tag == 0 || !input.ReadVarintSizeAsInt(&length)) break;
    if (tag / 8 == inference::ModelInferRequest::kModelNameFieldNumber) {
      std::string name;
      return length <= kLongestName && input.ReadString(&name, length) ? name : "";
    }
    if (!input.Skip(length)) break;
  }
  return "";
}

absl::Status Intake::Post(std::uint64_t bytes, std::function<void()> parse) {
  if (bytes_.fetch_add(bytes) >= lane_.queue.bytes) {
    bytes_ -= bytes;
    return absl::UnavailableError(Cat("lane ", lane_.name, ": the queue is full: queue.bytes is ",
                                      FormatBytes(lane_.queue.bytes)));
  }
  thread_.Post([this, bytes, parse = std::move(parse)] {
    bytes_ -= bytes;
    parse();
  });
  return absl::OkStatus();
}

}  // namespace laneway

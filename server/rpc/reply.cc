#include "server/rpc/reply.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>

#include <array>

#include "proto/inference.pb.h"

namespace laneway {

std::string EncodeReply(const ReplyParts& parts) {
  using google::protobuf::io::CodedOutputStream;
  using inference::ModelInferResponse;
  alignas(8) std::array<char, 2048> block;  // NOLINT(*-member-init): the arena's to write.
  google::protobuf::Arena arena(block.data(), block.size());
  ModelInferResponse& head = *ModelInferResponse::default_instance().New(&arena);
  head.set_model_name(parts.model);
  head.set_model_version(std::to_string(parts.version));
  head.set_id(parts.id);
  auto& parameters = *head.mutable_parameters();
  parameters["lane"].set_string_param(parts.lane);
  parameters["queue_us"].set_int64_param(parts.queued / std::chrono::microseconds(1));
  parameters["compute_us"].set_int64_param(parts.compute / std::chrono::microseconds(1));
  std::array<std::uint8_t, 16> prefix{};
  std::size_t raw_bytes = 0;
  for (const std::size_t index : parts.chosen) {
    auto& output = *head.add_outputs();
    output.set_name(parts.specs[index].name);
    output.set_datatype(std::string(DataTypeName(parts.specs[index].type)));
    output.mutable_shape()->Add(parts.outputs[index].shape.begin(),
                                parts.outputs[index].shape.end());
    raw_bytes += prefix.size() + parts.outputs[index].data.size();
  }

  // Fields may follow a serialised message, so the tensors need never be copied into one.
  std::string wire;
  wire.reserve(head.ByteSizeLong() + raw_bytes);
  head.AppendToString(&wire);
  constexpr std::uint32_t kLengthDelimited = 2;
  constexpr std::uint32_t kRawTag =
      (ModelInferResponse::kRawOutputContentsFieldNumber * 8) + kLengthDelimited;
  for (const std::size_t index : parts.chosen) {
    const std::string_view data = parts.outputs[index].data;
    const std::uint8_t* end = CodedOutputStream::WriteVarint64ToArray(
        data.size(), CodedOutputStream::WriteTagToArray(kRawTag, prefix.data()));
    wire.append(reinterpret_cast<const char*>(prefix.data()),
                static_cast<std::size_t>(end - prefix.data()));
    wire.append(data);
  }
  return wire;
}

}  // namespace laneway

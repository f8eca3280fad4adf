#include "server/grpc/reply.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>

#include "core/base/text.h"
#include "proto/inference.pb.h"

namespace laneway {
namespace {

using google::protobuf::io::CodedOutputStream;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

constexpr const char* kFinalParameter = "triton_final_response";
constexpr std::size_t kUsualParameters = 3;  // Every reply has lane, queue_us and compute_us.

// These two are for a field with a length, and a number below 16.
std::size_t FieldSize(std::size_t bytes) {
  return 1 + CodedOutputStream::VarintSize64(bytes) + bytes;
}

void BeginField(std::uint32_t number, std::size_t bytes, std::string& wire) {
  constexpr std::uint32_t kLengthDelimited = 2;
  std::array<std::uint8_t, 16> prefix{};
  const std::uint8_t* end = CodedOutputStream::WriteVarint64ToArray(
      bytes, CodedOutputStream::WriteTagToArray((number * 8) + kLengthDelimited, prefix.data()));
  wire.append(reinterpret_cast<const char*>(prefix.data()),
              static_cast<std::size_t>(end - prefix.data()));
}

}  // namespace

std::string EncodeReply(const ReplyPart& part, const std::string& id, bool streamed) {
  // Building its map anew would be a third of the work. Every field is set or cleared below.
  thread_local ModelInferResponse head;
  head.clear_outputs();
  head.set_model_name(part.model);
  head.set_model_version(std::to_string(part.version));
  head.set_id(id);
  auto& parameters = *head.mutable_parameters();
  if (parameters.size() > kUsualParameters) parameters.clear();
  parameters["lane"].set_string_param(part.lane);
  parameters["queue_us"].set_int64_param(part.queued / std::chrono::microseconds(1));
  parameters["compute_us"].set_int64_param(part.compute / std::chrono::microseconds(1));
  if (!part.ignored_parameters.empty()) {
    parameters["ignored_parameters"].set_string_param(part.ignored_parameters);
  }
  if (streamed) parameters[kFinalParameter].set_bool_param(part.final);
  std::size_t size = 0;
  for (const std::size_t index : part.chosen) {
    if (part.outputs[index].absent) continue;
    auto& output = *head.add_outputs();
    output.set_name(part.specs[index].name);
    output.set_datatype(std::string(DataTypeName(part.specs[index].type)));
    output.mutable_shape()->Add(part.outputs[index].shape.begin(), part.outputs[index].shape.end());
    size += FieldSize(part.outputs[index].data.size());
  }
  const std::size_t head_size = head.ByteSizeLong();
  size += head_size;

  // Fields may follow a serialised message, so the tensors need never be copied into one.
  std::string wire;
  wire.reserve(FieldSize(size));
  if (streamed) BeginField(ModelStreamInferResponse::kInferResponseFieldNumber, size, wire);
  wire.resize(wire.size() + head_size);
  head.SerializeWithCachedSizesToArray(
      reinterpret_cast<std::uint8_t*>(&wire[wire.size() - head_size]));
  for (const std::size_t index : part.chosen) {
    if (part.outputs[index].absent) continue;
    const std::string_view data = part.outputs[index].data;
    BeginField(ModelInferResponse::kRawOutputContentsFieldNumber, data.size(), wire);
    wire.append(data);
  }
  return wire;
}

std::string EncodeStreamError(const std::string& id, const absl::Status& error) {
  ModelStreamInferResponse response;
  // Clients cannot parse a reply whose strings are not UTF-8, and a handler's text may not be.
  response.set_error_message(OneLine(std::string(error.message())));
  ModelInferResponse& inner = *response.mutable_infer_response();
  inner.set_id(id);
  (*inner.mutable_parameters())[kFinalParameter].set_bool_param(true);
  return response.SerializeAsString();
}

}  // namespace laneway

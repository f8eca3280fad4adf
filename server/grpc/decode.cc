#include "server/grpc/decode.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/grpc/typed_contents.h"
#include "server/grpc/wire_request.h"
#include "server/lanes/message.h"
#include "server/protocol/parameters.h"
#include "server/service/validation.h"

namespace laneway {
namespace {

using WireInput = wire::InferRequest::Input;

absl::Status DecodeHead(const wire::InferRequest& head, const IdListener& on_id, Request& request) {
  request.model = head.model_name();
  request.version = head.model_version();
  LANEWAY_RETURN_IF_ERROR(CheckIdSize(head.id().size()));
  if (!head.id().empty()) on_id(head.id());
  return DecodeScheduling(head.parameters(), request);
}

// `bytes` are those of the inputs before it.
absl::Status DecodeTyped(const WireInput& sent, std::uint64_t bytes, std::uint64_t max_message,
                         RequestInput& input) {
  const std::optional<DataType> type = ParseDataType(sent.datatype());
  if (!type) return absl::OkStatus();  // No model takes it, which validation will say.
  const std::string joined = sent.contents_size() == 1 ? "" : absl::StrJoin(sent.contents(), "");
  const std::string& contents = sent.contents_size() == 1 ? sent.contents(0) : joined;
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t elements, ElementCount(input.shape));
  // An element takes a byte at least, and a shape that claims more is malformed, not too large.
  if (elements <= contents.size()) {
    LANEWAY_RETURN_IF_ERROR(CheckRoom(bytes, elements * ElementSize(*type), max_message));
  }
  LANEWAY_ASSIGN_OR_RETURN(input.data, PackContents(contents, *type, input.shape));
  return absl::OkStatus();
}

absl::Status DecodeTensors(WireRequest& wire, std::uint64_t max_message, Request& request) {
  std::size_t carried = 0;  // A shared input has no entry in raw_input_contents.
  std::uint64_t bytes = 0;
  for (const WireInput& sent : wire.head.inputs()) {
    RequestInput& input = request.inputs.emplace_back(
        RequestInput{sent.name(), sent.datatype(), {sent.shape().begin(), sent.shape().end()}});
    input.fault = DecodeTensorParameters(sent.parameters(), input.shared);
    if (!input.shared && carried++ < wire.raw_inputs.size()) {
      input.data = std::move(wire.raw_inputs[carried - 1]);
    }
    if (!input.fault.ok()) continue;
    if (!input.shared && wire.raw_inputs.empty()) {
      input.fault = DecodeTyped(sent, bytes, max_message, input);
    } else if (!std::ranges::all_of(sent.contents(), &std::string::empty)) {
      input.fault = absl::InvalidArgumentError(
          Cat("it has contents, which ",
              input.shared ? "shared_memory_region" : "raw_input_contents", " rules out"));
    }
    bytes += input.data.size();
  }
  if (!wire.raw_inputs.empty() && wire.raw_inputs.size() != carried) {
    return absl::InvalidArgumentError(
        Cat("raw_input_contents has ", wire.raw_inputs.size(), " entries for ", carried, " inputs",
            carried != request.inputs.size() ? " that are not in shared memory" : ""));
  }
  for (const auto& sent : wire.head.outputs()) {
    RequestedOutput& output = request.outputs.emplace_back(RequestedOutput{sent.name()});
    const absl::Status status = DecodeOutputParameters(sent.parameters(), output);
    if (!status.ok()) return WithContext(status, "output " + Quote(sent.name()));
  }
  return absl::OkStatus();
}

void DecodeOtherParameters(const wire::InferRequest& sent, Request& request) {
  CollectRequestParameters(sent.parameters(), request);
  for (const auto& input : sent.inputs()) CollectTensorParameters(input.parameters(), request);
  for (const auto& output : sent.outputs()) CollectTensorParameters(output.parameters(), request);
}

Request DecodeWhole(const absl::Cord& bytes, std::uint64_t max_message, const IdListener& on_id) {
  Request request{.encoded_bytes = bytes.size()};
  absl::StatusOr<WireRequest> wire = ParseRequest(bytes);
  if (!wire.ok()) {
    DecodeHead(PeekHead(bytes), on_id, request).IgnoreError();
    request.malformed = wire.status();
    return request;
  }
  request.fault = DecodeHead(wire->head, on_id, request);
  if (request.fault.ok()) request.fault = DecodeTensors(*wire, max_message, request);
  if (request.fault.ok()) DecodeOtherParameters(wire->head, request);
  return request;
}

}  // namespace

Request DecodeRequest(Payload payload, std::uint64_t max_message, const IdListener& on_id) {
  absl::Cord start;
  if (payload.compressed ? Inflate(payload.bytes, kMaxInlineInflation, start).ok()
                         : payload.bytes.size() <= kMaxInlineCopy) {
    return DecodeWhole(payload.compressed ? start : payload.bytes, max_message, on_id);
  }
  Request head{.encoded_bytes = payload.bytes.size()};
  DecodeHead(PeekHead(payload.compressed ? start : payload.bytes), on_id, head).IgnoreError();
  head.decode = [kept = std::make_shared<Payload>(std::move(payload)), max_message, on_id] {
    const Payload sent = std::move(*kept);
    if (!sent.compressed) return DecodeWhole(sent.bytes, max_message, on_id);
    absl::Cord whole;
    const absl::Status inflated = Inflate(sent.bytes, WireLimit(max_message), whole);
    return inflated.ok() ? DecodeWhole(whole, max_message, on_id) : Request{.malformed = inflated};
  };
  return head;
}

}  // namespace laneway

#include "client/library/codec.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/tensor/tensor.h"
#include "proto/control.pb.h"
#include "proto/inference.pb.h"

namespace laneway::client {
namespace {

constexpr std::size_t kMaxMessage = std::numeric_limits<int>::max();

RawCall ProtocolCall(const std::string& rpc, const google::protobuf::MessageLite& message) {
  return {.method = "/inference.GRPCInferenceService/" + rpc,
          .body = std::make_shared<const std::string>(message.SerializeAsString())};
}

absl::Status MalformedReply(std::string_view cause) {
  return absl::InternalError(Cat("the server's reply is malformed: ", cause));
}

template <typename Message>
absl::StatusOr<Message> ParseMessage(std::string_view body) {
  Message message;
  if (body.size() > kMaxMessage ||
      !message.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    return MalformedReply(Cat("it is not a ", message.GetTypeName()));
  }
  return message;
}

absl::Status CheckHeader(const std::string& name, const std::string& value) {
  const auto in_name = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || !std::ranges::all_of(name, in_name)) {
    return absl::InvalidArgumentError(
        Cat("header name ", Quote(name), " must be letters, digits, '-', '_' and '.'"));
  }
  if (name.starts_with("grpc-")) {
    return absl::InvalidArgumentError(Cat("header name ", Quote(name), " is reserved by gRPC"));
  }
  if (!name.ends_with("-bin") && !std::ranges::all_of(value, absl::ascii_isprint)) {
    return absl::InvalidArgumentError(
        Cat("header ", Quote(name), " must be printable ASCII, or have a name that ends in -bin"));
  }
  return absl::OkStatus();
}

template <typename Described>
absl::StatusOr<TensorMetadata> DecodeDescription(const Described& tensor) {
  const std::optional<DataType> type = ParseDataType(tensor.datatype());
  if (!type) {
    return MalformedReply(
        Cat("tensor ", Quote(tensor.name()), " has the unknown type ", Quote(tensor.datatype())));
  }
  return TensorMetadata{tensor.name(), *type, {tensor.shape().begin(), tensor.shape().end()}};
}

template <typename Descriptions>
absl::StatusOr<std::vector<TensorMetadata>> DecodeDeclarations(const Descriptions& tensors) {
  std::vector<TensorMetadata> decoded;
  for (const auto& tensor : tensors) {
    LANEWAY_ASSIGN_OR_RETURN(TensorMetadata one, DecodeDescription(tensor));
    if (std::ranges::any_of(one.shape, [](std::int64_t size) { return size < kAnySize; })) {
      return MalformedReply(Cat("tensor ", Quote(one.name), " has shape ", FormatShape(one.shape)));
    }
    decoded.push_back(std::move(one));
  }
  return decoded;
}

Latency DecodeLatency(const control::Latency& latency) {
  return {latency.count(), latency.p50_us(), latency.p99_us()};
}

LaneStatus DecodeLane(const control::Lane& lane) {
  LaneStatus decoded{.name = lane.name(),
                     .gpu_share = lane.gpu_share(),
                     .p99_target = lane.p99_target(),
                     .sms = lane.sms(),
                     .grid_limit = lane.grid_limit(),
                     .stream_priority = lane.stream_priority(),
                     .queue_messages = lane.queue_messages(),
                     .queue_bytes = lane.queue_bytes(),
                     .max_queue_messages = lane.max_queue_messages(),
                     .max_queue_bytes = lane.max_queue_bytes(),
                     .busy_seconds = lane.busy_seconds(),
                     .latency = DecodeLatency(lane.latency()),
                     .target_us = lane.target_us(),
                     .idle_p99_us = lane.idle_p99_us(),
                     .target_state = lane.target_state(),
                     .paused_seconds = lane.paused_seconds(),
                     .piece_us = lane.piece_us()};
  for (const auto& outcome : lane.outcomes()) decoded.outcomes[outcome.first] = outcome.second;
  return decoded;
}

ModelStatus DecodeModel(const control::Model& model) {
  return {.name = model.name(),
          .handler = model.handler(),
          .lane = model.lane(),
          .description = model.description(),
          .max_batch = model.max_batch(),
          .graphs = model.graphs(),
          .eager_reason = model.eager_reason(),
          .latency = DecodeLatency(model.latency()),
          .rows_independent = model.rows_independent(),
          .slice_rows = model.slice_rows(),
          .gates = model.gates(),
          .cost_us = model.cost_us(),
          .version = model.version(),
          .state = model.state(),
          .reason = model.reason()};
}

SettingStatus DecodeSetting(const control::Setting& setting) {
  return {.lane = setting.lane(),
          .model = setting.model(),
          .isolation = setting.isolation(),
          .sms = setting.sms(),
          .slices = setting.slices(),
          .apart = setting.apart(),
          .reason = setting.reason()};
}

// Views of all of a reply's fields except its parameters. Returns nullopt unless every field is
// length-delimited, as all that the protocol defines are.
std::optional<std::vector<std::string_view>> FieldsButParameters(std::string_view body) {
  constexpr std::uint32_t kLengthDelimited = 2;
  if (body.size() > kMaxMessage) return std::nullopt;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(body.data()),
                                               static_cast<int>(body.size()));
  std::vector<std::string_view> fields;
  for (int start = 0; std::cmp_less(start, body.size()); start = input.CurrentPosition()) {
    const std::uint32_t tag = input.ReadTag();
    int size = 0;
    if (tag % 8 != kLengthDelimited || !input.ReadVarintSizeAsInt(&size) || !input.Skip(size)) {
      return std::nullopt;
    }
    if (tag / 8 != inference::ModelInferResponse::kParametersFieldNumber) {
      fields.push_back(body.substr(start, input.CurrentPosition() - start));
    }
  }
  return fields;
}

absl::StatusOr<Reply> TakeOutputs(inference::ModelInferResponse& message) {
  if (message.raw_output_contents_size() != message.outputs_size()) {
    return MalformedReply(Cat("it has ", message.outputs_size(), " outputs, and raw contents for ",
                              message.raw_output_contents_size()));
  }
  auto& parameters = *message.mutable_parameters();
  Reply reply{.model = message.model_name(),
              .id = message.id(),
              .lane = parameters["lane"].string_param(),
              .queue_time = std::chrono::microseconds(parameters["queue_us"].int64_param()),
              .compute_time = std::chrono::microseconds(parameters["compute_us"].int64_param())};
  for (int i = 0; i < message.outputs_size(); ++i) {
    LANEWAY_ASSIGN_OR_RETURN(TensorMetadata output, DecodeDescription(message.outputs(i)));
    std::string& data = *message.mutable_raw_output_contents(i);
    if (const absl::Status fits = CheckTensorData(output.type, output.shape, data); !fits.ok()) {
      return MalformedReply(Cat("output ", Quote(output.name), ": ", fits.message()));
    }
    reply.outputs.push_back(
        {std::move(output.name), output.type, std::move(output.shape), std::move(data)});
  }
  return reply;
}

inference::InferParameter EncodeParameter(const Parameter& value) {
  inference::InferParameter encoded;
  if (const auto* flag = std::get_if<bool>(&value)) encoded.set_bool_param(*flag);
  if (const auto* whole = std::get_if<std::int64_t>(&value)) encoded.set_int64_param(*whole);
  if (const auto* real = std::get_if<double>(&value)) encoded.set_double_param(*real);
  if (const auto* text = std::get_if<std::string>(&value)) encoded.set_string_param(*text);
  return encoded;
}

absl::StatusOr<RawCall> EncodeRequest(const Request& request, bool streamed) {
  inference::ModelInferRequest message;
  message.set_model_name(request.model);
  message.set_id(request.id);
  auto& parameters = *message.mutable_parameters();
  if (request.priority != 0) parameters["priority"].set_uint64_param(request.priority);
  if (request.queue_timeout) {
    // On the wire, 0 means no timeout at all.
    if (request.queue_timeout->count() <= 0) {
      return absl::InvalidArgumentError("a queue timeout must be at least 1us");
    }
    parameters["timeout"].set_int64_param(request.queue_timeout->count());
  }
  if (streamed) parameters["triton_enable_empty_final_response"].set_bool_param(true);
  for (const auto& [name, value] : request.parameters) {
    if (parameters.contains(name)) {
      return absl::InvalidArgumentError(
          Cat("parameter ", Quote(name), " is already set by the request's other options"));
    }
    parameters[name] = EncodeParameter(value);
  }
  for (const Tensor& tensor : request.inputs) {
    LANEWAY_RETURN_IF_ERROR(WithContext(CheckTensorData(tensor.type, tensor.shape, tensor.data),
                                        Cat("input ", Quote(tensor.name))));
    auto& input = *message.add_inputs();
    input.set_name(tensor.name);
    input.set_datatype(std::string(DataTypeName(tensor.type)));
    input.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    message.add_raw_input_contents(tensor.data);
  }
  for (const std::string& name : request.outputs) message.add_outputs()->set_name(name);
  if (const std::size_t size = message.ByteSizeLong(); size > kMaxMessage) {
    return absl::InvalidArgumentError(
        Cat("the request has ", size, " bytes, and gRPC carries at most ", kMaxMessage));
  }

  RawCall call = ProtocolCall(streamed ? "ModelStreamInfer" : "ModelInfer", message);
  call.streamed = streamed;
  call.deadline = request.deadline;
  for (const auto& [typed, value] : request.headers) {
    const std::string name = absl::AsciiStrToLower(typed);
    LANEWAY_RETURN_IF_ERROR(CheckHeader(name, value));
    call.headers[name] = value;
  }
  // An error then ends the stream with its status code, which gRPC's retries also go by.
  if (streamed) call.headers["triton_grpc_error"] = "true";
  return call;
}

}  // namespace

absl::StatusOr<RawCall> InferCall(const Request& request) {
  return EncodeRequest(request, /*streamed=*/false);
}

absl::StatusOr<RawCall> StreamInferCall(const Request& request) {
  return EncodeRequest(request, /*streamed=*/true);
}

RawCall ServerReadyCall() { return ProtocolCall("ServerReady", inference::ServerReadyRequest()); }

RawCall ModelReadyCall(const std::string& model) {
  inference::ModelReadyRequest message;
  message.set_name(model);
  return ProtocolCall("ModelReady", message);
}

RawCall ModelMetadataCall(const std::string& model) {
  inference::ModelMetadataRequest message;
  message.set_name(model);
  return ProtocolCall("ModelMetadata", message);
}

RawCall ServerStatusCall() {
  return {
      .method = "/laneway.control.Control/Status",
      .body = std::make_shared<const std::string>(control::StatusRequest().SerializeAsString())};
}

absl::StatusOr<Reply> DecodeReply(std::string_view body) {
  LANEWAY_ASSIGN_OR_RETURN(auto message, ParseMessage<inference::ModelInferResponse>(body));
  return TakeOutputs(message);
}

absl::StatusOr<StreamResponse> DecodeStreamResponse(std::string_view body) {
  LANEWAY_ASSIGN_OR_RETURN(auto message, ParseMessage<inference::ModelStreamInferResponse>(body));
  if (!message.error_message().empty()) return absl::UnknownError(message.error_message());
  inference::ModelInferResponse& inner = *message.mutable_infer_response();
  StreamResponse response{.last =
                              (*inner.mutable_parameters())["triton_final_response"].bool_param()};
  LANEWAY_ASSIGN_OR_RETURN(response.reply, TakeOutputs(inner));
  return response;
}

bool SameButForParameters(std::string_view reply, std::string_view other) {
  const auto fields = FieldsButParameters(reply);
  return fields && fields == FieldsButParameters(other);
}

absl::StatusOr<bool> DecodeServerReady(std::string_view body) {
  LANEWAY_ASSIGN_OR_RETURN(const auto message, ParseMessage<inference::ServerReadyResponse>(body));
  return message.ready();
}

absl::StatusOr<bool> DecodeModelReady(std::string_view body) {
  LANEWAY_ASSIGN_OR_RETURN(const auto message, ParseMessage<inference::ModelReadyResponse>(body));
  return message.ready();
}

absl::StatusOr<ModelMetadata> DecodeModelMetadata(std::string_view body) {
  LANEWAY_ASSIGN_OR_RETURN(const auto model, ParseMessage<inference::ModelMetadataResponse>(body));
  ModelMetadata metadata{.name = model.name(), .platform = model.platform()};
  const auto streams = model.properties().find("streams");
  metadata.streams = streams != model.properties().end() && streams->second == "true";
  LANEWAY_ASSIGN_OR_RETURN(metadata.inputs, DecodeDeclarations(model.inputs()));
  for (const TensorMetadata& input : metadata.inputs) {
    if (!model.properties().contains("optional:" + input.name)) continue;
    metadata.optional_inputs.push_back(input.name);
  }
  LANEWAY_ASSIGN_OR_RETURN(metadata.outputs, DecodeDeclarations(model.outputs()));
  return metadata;
}

absl::StatusOr<ServerStatus> DecodeServerStatus(std::string_view body) {
  LANEWAY_ASSIGN_OR_RETURN(const auto message, ParseMessage<control::StatusResponse>(body));
  const control::Device& device = message.device();
  ServerStatus status{.version = message.version(),
                      .ready = message.ready(),
                      .uptime_seconds = message.uptime_seconds(),
                      .device = {.kind = device.kind(),
                                 .name = device.name(),
                                 .index = device.index(),
                                 .sms = device.sms(),
                                 .memory_bytes = device.memory_bytes(),
                                 .memory_used_bytes = device.memory_used_bytes(),
                                 .neighbours = device.neighbours(),
                                 .pci_bus_id = device.pci_bus_id()},
                      .isolation = message.isolation(),
                      .isolation_requested = message.isolation_requested(),
                      .polling = message.polling(),
                      .notes = {message.notes().begin(), message.notes().end()},
                      .gate_socket = message.gate_socket()};
  for (const auto& lane : message.lanes()) status.lanes.push_back(DecodeLane(lane));
  for (const auto& model : message.models()) status.models.push_back(DecodeModel(model));
  const auto decode_worker = [](const control::Worker& worker) {
    return WorkerStatus{worker.pid(), worker.state(),      worker.restarts(), worker.lane(),
                        worker.sms(), worker.mps_client(), worker.model()};
  };
  for (const auto& worker : message.workers()) status.workers.push_back(decode_worker(worker));
  for (const auto& worker : message.standby()) status.standby.push_back(decode_worker(worker));
  for (const auto& setting : message.settings()) status.settings.push_back(DecodeSetting(setting));
  for (const auto& process : message.gated_processes()) {
    status.gated_processes.push_back({process.pid(), process.name(), process.lane(),
                                      process.launches(), process.gates(), process.cut_operators(),
                                      process.paused_seconds()});
  }
  return status;
}

}  // namespace laneway::client

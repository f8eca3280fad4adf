#include "server/rpc/request.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bitset>

#include "core/status.h"
#include "core/text.h"
#include "server/rpc/typed_contents.h"

namespace laneway {
namespace {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;
using InputTensor = inference::ModelInferRequest::InferInputTensor;

// Finds a tensor that the request names, and refuses a second mention.
absl::StatusOr<std::size_t> ClaimTensor(const char* kind, const std::vector<TensorSpec>& specs,
                                        const std::string& name, std::bitset<kMaxTensors>& seen) {
  const auto index =
      static_cast<std::size_t>(std::ranges::find(specs, name, &TensorSpec::name) - specs.begin());
  if (index == specs.size()) {
    const auto quote = [](std::string* out, const TensorSpec& spec) { *out += Quote(spec.name); };
    return absl::InvalidArgumentError(Cat("the model has no ", kind, ' ', Quote(name), "; it has ",
                                          absl::StrJoin(specs, ", ", quote)));
  }
  if (seen[index])
    return absl::InvalidArgumentError(Cat(kind, ' ', Quote(name), " is named twice"));
  seen[index] = true;
  return index;
}

// Other parameters are ignored, since clients add their own to every request.
absl::Status RefuseUnsupported(const Parameters& parameters) {
  for (const auto& [key, value] : parameters) {
    if (key == "shared_memory_region" || key == "classification" || key == "sequence_id") {
      if (value.string_param().empty() && value.int64_param() == 0 && value.uint64_param() == 0) {
        continue;  // Clients send these to mean "none".
      }
      return absl::UnimplementedError(Cat("the parameter ", key, " is not supported"));
    }
  }
  return absl::OkStatus();
}

// 0 when it is absent.
absl::StatusOr<std::uint64_t> CountParameter(const Parameters& parameters, const std::string& key) {
  const auto found = parameters.find(key);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return absl::InvalidArgumentError(
      Cat("the parameter ", key, " must be an int64_param or a uint64_param, and not negative"));
}

// `raw` is null when the request uses typed contents.
absl::StatusOr<InputData> ValidateInput(const InputTensor& input, const TensorSpec& spec,
                                        const absl::Cord* raw) {
  LANEWAY_RETURN_IF_ERROR(RefuseUnsupported(input.parameters()));
  if (input.datatype() != DataTypeName(spec.type)) {
    return absl::InvalidArgumentError(Cat("its datatype is ", Quote(input.datatype()),
                                          ", and the model takes ", DataTypeName(spec.type)));
  }
  const ShapeView shape(input.shape().data(), static_cast<std::size_t>(input.shape_size()));
  if (!ShapeMatches(spec.shape, shape)) {
    return absl::InvalidArgumentError(
        Cat("its shape is ",
            shape.size() > kMaxRank ? Cat("of rank ", shape.size()) : FormatShape(shape),
            ", and the model takes ", FormatShape(spec.shape), ", where -1 is any size from 0"));
  }
  InputData valid{{shape.begin(), shape.end()}, raw != nullptr ? *raw : absl::Cord()};
  if (raw == nullptr) {
    LANEWAY_ASSIGN_OR_RETURN(valid.data, PackContents(input.contents(), spec.type, shape));
  } else if (input.has_contents() && input.contents().ByteSizeLong() != 0) {
    return absl::InvalidArgumentError("it has contents, which raw_input_contents rules out");
  }
  if (spec.type == DataType::kBytes) {
    const absl::string_view flat = valid.data.Flatten();
    LANEWAY_RETURN_IF_ERROR(CheckTensorData(spec.type, shape, {flat.data(), flat.size()}));
  } else {
    LANEWAY_RETURN_IF_ERROR(CheckTensorSize(spec.type, shape, valid.data.size()));
  }
  return valid;
}

absl::Status ValidateInputs(const WireRequest& wire, const ModelReport& model,
                            ValidRequest& valid) {
  const inference::ModelInferRequest& request = wire.head;
  const auto raw_count = std::ssize(wire.raw_inputs);
  std::bitset<kMaxTensors> seen;
  valid.inputs.resize(model.inputs.size());
  if (raw_count != 0 && raw_count != request.inputs_size()) {
    return absl::InvalidArgumentError(Cat("raw_input_contents has ", raw_count, " entries for ",
                                          request.inputs_size(), " inputs"));
  }
  for (int i = 0; i < request.inputs_size(); ++i) {
    const InputTensor& input = request.inputs(i);
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t index,
                             ClaimTensor("input", model.inputs, input.name(), seen));
    absl::StatusOr<InputData> data =
        ValidateInput(input, model.inputs[index],
                      raw_count != 0 ? &wire.raw_inputs[static_cast<std::size_t>(i)] : nullptr);
    if (!data.ok()) return WithContext(data.status(), "input " + Quote(input.name()));
    valid.inputs[index] = *std::move(data);
  }
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const std::string& name = model.inputs[i].name;
    if (!seen[i]) return absl::InvalidArgumentError(Cat("input ", Quote(name), " is missing"));
    if (model.rows_independent && valid.inputs[i].shape[0] != valid.inputs[0].shape[0]) {
      return absl::InvalidArgumentError(
          Cat("input ", Quote(name), " has ", valid.inputs[i].shape[0], " rows, and ",
              Quote(model.inputs[0].name), " has ", valid.inputs[0].shape[0], "; they must agree"));
    }
  }
  return absl::OkStatus();
}

absl::Status ChooseOutputs(const inference::ModelInferRequest& request, const ModelReport& model,
                           ValidRequest& valid) {
  std::bitset<kMaxTensors> seen;
  for (const auto& output : request.outputs()) {
    LANEWAY_RETURN_IF_ERROR(RefuseUnsupported(output.parameters()));
    LANEWAY_ASSIGN_OR_RETURN(valid.outputs.emplace_back(),
                             ClaimTensor("output", model.outputs, output.name(), seen));
  }
  if (!valid.outputs.empty()) return absl::OkStatus();
  for (std::size_t i = 0; i < model.outputs.size(); ++i) valid.outputs.push_back(i);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ValidRequest> ValidateRequest(const WireRequest& wire, const ModelReport& model) {
  const inference::ModelInferRequest& request = wire.head;
  constexpr std::size_t kLongestId = 1024;
  if (request.id().size() > kLongestId) {
    return absl::InvalidArgumentError(
        Cat("the id has ", request.id().size(), " bytes, and the limit is ", kLongestId));
  }
  ValidRequest valid;
  LANEWAY_RETURN_IF_ERROR(RefuseUnsupported(request.parameters()));
  LANEWAY_ASSIGN_OR_RETURN(valid.priority, CountParameter(request.parameters(), "priority"));
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t timeout_us,
                           CountParameter(request.parameters(), "timeout"));
  // One too long to count in nanoseconds is longer than any lane's.
  if (timeout_us != 0 && timeout_us < Duration::max().count() / 1000) {
    valid.timeout = std::chrono::microseconds(timeout_us);
  }
  LANEWAY_RETURN_IF_ERROR(ValidateInputs(wire, model, valid));
  LANEWAY_RETURN_IF_ERROR(ChooseOutputs(request, model, valid));
  return valid;
}

}  // namespace laneway

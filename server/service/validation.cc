#include "server/service/validation.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bitset>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {
namespace {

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

absl::Status CheckInputData(DataType type, InputData& input) {
  if (type != DataType::kBytes) return CheckTensorSize(type, input.shape, input.data.size());
  const absl::string_view flat = input.data.Flatten();
  return CheckTensorData(type, input.shape, {flat.data(), flat.size()});
}

absl::Status CheckShape(const Shape& shape, const TensorSpec& spec) {
  if (ShapeMatches(spec.shape, shape)) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat(
      "its shape is ", shape.size() > kMaxRank ? Cat("of rank ", shape.size()) : FormatShape(shape),
      ", and the model takes ", FormatShape(spec.shape), ", where -1 is any size from 0"));
}

absl::Status CheckDeclared(const RequestInput& input, const TensorSpec& spec) {
  if (input.datatype == DataTypeName(spec.type)) return CheckShape(input.shape, spec);
  return absl::InvalidArgumentError(Cat("its datatype is ", Quote(input.datatype),
                                        ", and the model takes ", DataTypeName(spec.type)));
}

absl::Status AddInput(RequestInput& input, std::size_t index, const TensorSpec& spec,
                      std::uint64_t max_message, const Regions& regions, ValidRequest& valid) {
  LANEWAY_RETURN_IF_ERROR(CheckDeclared(input, spec));
  LANEWAY_RETURN_IF_ERROR(input.fault);
  InputData& data = valid.inputs[index] = {input.shape, std::move(input.data)};
  if (!input.shared) {
    valid.bytes += data.data.size();
    return CheckInputData(spec.type, data);
  }
  const auto& [region, offset, bytes] = *input.shared;
  LANEWAY_ASSIGN_OR_RETURN(RegionPart part, regions.Find(region, offset, bytes));
  if (spec.type != DataType::kBytes) {
    LANEWAY_RETURN_IF_ERROR(CheckTensorSize(spec.type, data.shape, bytes));
  }
  LANEWAY_RETURN_IF_ERROR(CheckRoom(valid.bytes, bytes, max_message));
  valid.bytes += bytes;
  valid.shared_bytes += bytes;
  valid.shared_inputs.push_back({index, std::move(part)});
  return absl::OkStatus();
}

// Checks that the inputs `seen` are enough and agree in their rows, and marks the others absent.
absl::Status CompleteInputs(const ModelReport& model, const std::bitset<kMaxTensors>& seen,
                            Inputs& inputs) {
  std::int64_t rows = 0;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (seen[i] && model.rows_independent) rows = inputs[i].shape[0];
    if (seen[i] || (model.inputs[i].optional && seen.any())) continue;
    return absl::InvalidArgumentError(Cat("input ", Quote(model.inputs[i].name), " is missing"));
  }
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (!seen[i]) inputs[i] = {.shape = {rows}, .absent = true};
  }
  return model.rows_independent ? CheckRowsAgree(inputs, model) : absl::OkStatus();
}

absl::Status ChooseOutputs(const Request& request, const ModelReport& model, const Regions& regions,
                           ValidRequest& valid) {
  std::bitset<kMaxTensors> seen;
  for (const auto& [name, shared, classes] : request.outputs) {
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t index,
                             ClaimTensor("output", model.outputs, name, seen));
    valid.outputs.push_back(index);
    if (classes != 0 && (shared || model.outputs[index].type == DataType::kBytes)) {
      return absl::InvalidArgumentError(Cat("output ", Quote(name), ": classification is not for ",
                                            shared ? "shared memory" : "BYTES"));
    }
    if (classes != 0) valid.classes.push_back({index, classes});
    if (!shared) continue;
    absl::StatusOr<RegionPart> part = regions.Find(shared->region, shared->offset, shared->bytes);
    if (!part.ok()) return WithContext(part.status(), "output " + Quote(name));
    valid.shared_outputs.push_back({index, *std::move(part)});
  }
  for (std::size_t i = 0; seen.none() && i < model.outputs.size(); ++i) valid.outputs.push_back(i);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRowsAgree(const Inputs& inputs, const ModelReport& model) {
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].absent || inputs[i].shape.empty()) continue;
    if (!first) first = i;
    if (inputs[i].shape[0] == inputs[*first].shape[0]) continue;
    return absl::InvalidArgumentError(Cat(
        "input ", Quote(model.inputs[i].name), " has ", inputs[i].shape[0], " rows, and ",
        Quote(model.inputs[*first].name), " has ", inputs[*first].shape[0], "; they must agree"));
  }
  return absl::OkStatus();
}

absl::Status CheckRoom(std::uint64_t bytes, std::uint64_t more, std::uint64_t max_message) {
  if (bytes + more <= max_message) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("its ", more, " bytes take the message over max_message, ", FormatBytes(max_message)));
}

absl::StatusOr<ValidRequest> ValidateRequest(Request& request, const ModelReport& model,
                                             std::uint64_t max_message, const Regions& regions) {
  // That shared memory is off matters more than any mistake in its use.
  const auto shared = [](const auto& tensor) { return tensor.shared.has_value(); };
  if (std::ranges::any_of(request.inputs, shared) || std::ranges::any_of(request.outputs, shared)) {
    LANEWAY_RETURN_IF_ERROR(regions.CheckAllowed());
  }
  LANEWAY_RETURN_IF_ERROR(request.fault);
  ValidRequest valid;
  valid.inputs.resize(model.inputs.size());
  std::bitset<kMaxTensors> seen;
  for (RequestInput& input : request.inputs) {
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t index,
                             ClaimTensor("input", model.inputs, input.name, seen));
    const absl::Status status =
        AddInput(input, index, model.inputs[index], max_message, regions, valid);
    if (!status.ok()) return WithContext(status, "input " + Quote(input.name));
  }
  LANEWAY_RETURN_IF_ERROR(CompleteInputs(model, seen, valid.inputs));
  LANEWAY_RETURN_IF_ERROR(ChooseOutputs(request, model, regions, valid));
  return valid;
}

absl::Status ValidateStep(Inputs& inputs, const ModelReport& model) {
  std::bitset<kMaxTensors> seen;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].absent) continue;
    seen[i] = true;
    const absl::Status status = CheckShape(inputs[i].shape, model.inputs[i]);
    if (!status.ok()) return WithContext(status, "input " + Quote(model.inputs[i].name));
  }
  return CompleteInputs(model, seen, inputs);
}

absl::Status FetchSharedInputs(ValidRequest& valid, const ModelReport& model) {
  for (const SharedTensor& shared : valid.shared_inputs) {
    const TensorSpec& spec = model.inputs[shared.index];
    InputData& input = valid.inputs[shared.index];
    const absl::StatusOr<absl::Cord> copy = shared.part.Read();
    if (copy.ok()) input.data = *copy;
    const absl::Status status = copy.ok() ? CheckInputData(spec.type, input) : copy.status();
    if (!status.ok()) return WithContext(status, "input " + Quote(spec.name));
  }
  return absl::OkStatus();
}

}  // namespace laneway

// The inputs and outputs of a config.pbtxt.

#include <algorithm>

#include "server/config/description.h"
#include "server/config/pbtxt.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

static_assert(static_cast<int>(DataType::kBool) == pbtxt::TYPE_BOOL &&
                  static_cast<int>(DataType::kBf16) == pbtxt::TYPE_BF16,
              "the two enums have the same numbers");

Shape ReadDims(const std::string& tensor, const google::protobuf::RepeatedField<std::int64_t>& dims,
               bool batched) {
  if (std::ranges::any_of(dims, [](std::int64_t size) { return size < 1 && size != kAnySize; })) {
    RefuseSetting(tensor, ": a size is positive, or -1 for one that varies");
  }
  if (dims.size() + (batched ? 1 : 0) > kMaxRank) {
    RefuseSetting(tensor, " has more than ", kMaxRank, " dimensions");
  }
  return {dims.begin(), dims.end()};
}

// In the shapes that the model sees. Empty if any leaves its type or its sizes to the model.
std::vector<TensorSpec> ReadTensorList(const char* kind, const auto& list, bool batched,
                                       std::vector<Reshape>& reshapes) {
  if (list.size() > kMaxTensors) RefuseSetting("there are over ", kMaxTensors, ' ', kind, 's');
  std::vector<TensorSpec> specs;
  bool complete = true;
  for (const auto& tensor : list) {
    const std::string name = Cat(kind, ' ', Quote(tensor.name()));
    if (!IsPrintable(tensor.name(), kMaxTensorName)) {
      RefuseSetting(name, ": a name is 1 to ", kMaxTensorName, " bytes of printable text");
    }
    if (std::ranges::count(specs, tensor.name(), &TensorSpec::name) != 0) {
      RefuseSetting(name, " is listed twice");
    }
    if (tensor.is_shape_tensor()) RefuseSetting(name, ": is_shape_tensor is not supported");
    if (tensor.is_non_linear_format_io()) {
      RefuseSetting(name, ": is_non_linear_format_io is not supported");
    }
    Shape shape = ReadDims(name, tensor.dims(), batched);
    if (tensor.has_reshape()) {
      const Reshape& reshape = reshapes.emplace_back(
          Reshape{tensor.name(), shape, ReadDims(name, tensor.reshape().shape(), batched)});
      if (!reshape.IsValid()) {
        RefuseSetting(name, ": dims ", FormatShape(shape), " cannot be reshaped to ",
                      FormatShape(reshape.of_model));
      }
      shape = reshape.of_model;
    }
    if (batched) shape.insert(shape.begin(), kAnySize);
    complete = complete && tensor.data_type() != pbtxt::TYPE_INVALID &&
               pbtxt::DataType_IsValid(tensor.data_type()) && !tensor.dims().empty();
    specs.push_back({tensor.name(), static_cast<DataType>(tensor.data_type()), shape});
  }
  if (complete) return specs;
  if (!reshapes.empty()) RefuseSetting("with reshape, every ", kind, " needs data_type and dims");
  return {};
}

}  // namespace

void ApplyTensors(const pbtxt::Model& file, ModelSpec& spec, std::vector<std::string>& notes) {
  const bool batched = file.max_batch_size() > 0;
  const auto inputs = ReadTensorList("input", file.input(), batched, spec.input_reshapes);
  const auto outputs = ReadTensorList("output", file.output(), batched, spec.output_reshapes);
  const bool reshapes = !spec.input_reshapes.empty() || !spec.output_reshapes.empty();
  // Its process reads the tensors itself, since auto_complete_config may add to them.
  if (spec.has_own_process()) return;
  for (const pbtxt::Input& input : file.input()) {
    if (!input.allow_ragged_batch() || spec.handler == "pipeline") continue;
    RefuseSetting("input ", Quote(input.name()), ": allow_ragged_batch is not supported");
  }
  if (const absl::Status read = ReadDescription(spec); !read.ok()) {
    throw Error(OneLine(std::filesystem::path(spec.file).filename().native()), Cat(read.message()));
  }
  if (!spec.inputs.empty()) {
    if (reshapes) RefuseSetting("reshape is not supported for a package from laneway.export");
    if (!inputs.empty()) notes.emplace_back("input and output (the package describes its own)");
    return;
  }
  if (spec.handler != "onnx" && (inputs.empty() || outputs.empty())) {
    RefuseSetting("it must list the model's input and output, each with data_type and dims");
  }
  spec.inputs = inputs;
  spec.outputs = outputs;
  if (spec.handler != "pipeline") return;  // A model's file says which inputs it can do without.
  if (reshapes) RefuseSetting("reshape is not supported for an ensemble's own tensors");
  for (int i = 0; i < file.input_size(); ++i) spec.inputs[i].optional = file.input(i).optional();
}

}  // namespace laneway::config

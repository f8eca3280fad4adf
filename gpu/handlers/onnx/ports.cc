#include "gpu/handlers/onnx/ports.h"

#include <algorithm>

#include "core/tensor/tensor.h"
#include "gpu/handlers/refuse.h"
#include "gpu/handlers/triton_index.h"

namespace laneway::onnx {
namespace {

using FileTensors = std::vector<FileTensor>;

std::string_view TypeName(LanewayType type) { return DataTypeName(static_cast<DataType>(type)); }

// By its name, or else by the number in a name such as input__0, as in Triton.
const FileTensor& Find(const std::string& kind, const std::string& name, const FileTensors& all) {
  const auto named = std::ranges::find(all, name, &FileTensor::name);
  if (named != all.end()) return *named;
  if (const auto index = TritonIndex(name); index && *index < all.size()) return all[*index];
  std::string names;
  for (const FileTensor& tensor : all) names += (names.empty() ? "" : ", ") + Quote(tensor.name);
  Refuse(kind, "s: the file has no ", kind, ' ', Quote(name), "; it has ",
         names.empty() ? "none" : names);
}

Port PortOf(const std::string& kind, const FileTensor& tensor) {
  if (!tensor.type) {
    Refuse(kind, ' ', Quote(tensor.name), " is not a tensor of one of the protocol's types",
           kind == "output" ? "; declare `outputs` without it" : "");
  }
  if (tensor.shape && tensor.shape->size() > LANEWAY_MAX_RANK) {
    Refuse(kind, ' ', Quote(tensor.name), " has more than ", kMaxRank, " dimensions");
  }
  return {.name = tensor.name,
          .name_in_file = tensor.name,
          .type = *tensor.type,
          .shape = tensor.shape.value_or(Dims()),
          .size_names = tensor.size_names,
          .optional = tensor.optional,
          .has_rank = tensor.shape.has_value()};
}

// Exporters often record an output's shape wrongly, and ONNX Runtime checks only the inputs'.
Port DeclaredPort(const std::string& kind, const LanewayTensorSpec& spec,
                  const FileTensor& tensor) {
  Port port = PortOf(kind, tensor);
  const Dims shape = DimsOf(spec.shape);
  const auto narrows = [](std::int64_t own, std::int64_t declared) {
    return own == LANEWAY_ANY_SIZE || own == declared;
  };
  if (spec.type != port.type ||
      (kind == "input" && port.has_rank && !std::ranges::equal(port.shape, shape, narrows))) {
    Refuse(kind, "s: ", Quote(spec.name), " is declared ", TypeName(spec.type), ' ',
           FormatShape(shape), ", and the file has ", TypeName(port.type), ' ',
           port.has_rank ? FormatShape(port.shape) : "of any shape");
  }
  port.name = spec.name;
  port.shape = shape;
  port.size_names.resize(shape.size());
  port.has_rank = true;
  return port;
}

std::vector<Port> DeclaredPorts(const std::string& kind, std::span<const LanewayTensorSpec> specs,
                                const FileTensors& all) {
  std::vector<Port> ports;
  for (const LanewayTensorSpec& spec : specs) {
    const FileTensor& tensor = Find(kind, spec.name, all);
    const auto other = std::ranges::find(ports, tensor.name, &Port::name_in_file);
    if (other != ports.end()) {
      Refuse(kind, "s: ", Quote(other->name), " and ", Quote(spec.name), " are both the file's ",
             Quote(tensor.name));
    }
    ports.push_back(DeclaredPort(kind, spec, tensor));
  }
  return ports;
}

std::vector<Port> InputPorts(std::span<const LanewayTensorSpec> specs, const Session& session) {
  FileTensors all = session.Inputs();
  // The protocol has no message without an input.
  if (all.empty() && specs.empty()) {
    return {{.name = "unused", .type = LANEWAY_BOOL, .shape = {1}, .size_names = {""}}};
  }
  std::vector<Port> ports;
  if (specs.empty()) {
    for (const FileTensor& tensor : all) {
      ports.push_back(PortOf("input", tensor));
      if (ports.back().has_rank) continue;
      Refuse("the file gives input ", Quote(tensor.name), " no shape, so declare `inputs`");
    }
    return ports;
  }
  std::ranges::copy(session.InputsWithDefaults(), std::back_inserter(all));
  ports = DeclaredPorts("input", specs, all);
  for (const FileTensor& tensor : all) {
    if (tensor.optional || std::ranges::count(ports, tensor.name, &Port::name_in_file) != 0)
      continue;
    Refuse("inputs: the file also needs ", Quote(tensor.name), "; declare it, or remove the key");
  }
  return ports;
}

}  // namespace

Ports::Ports(const LanewayLoadArgs& args, const Network& network, const Session& session)
    : inputs(InputPorts({args.inputs, args.input_count}, session)),
      outputs_declared(args.output_count != 0) {
  FileTensors all = session.Outputs();
  std::erase_if(all, [&](const FileTensor& tensor) {
    return std::ranges::count(network.host_constants(), tensor.name) != 0;
  });
  outputs = DeclaredPorts("output", {args.outputs, args.output_count}, all);
  for (const FileTensor& tensor : all) {
    if (!outputs_declared) outputs.push_back(PortOf("output", tensor));
  }
  // A subgraph or an output may be an input's only reader, and either makes the host wait.
  const GraphFacts& facts = network.facts();
  for (Port& port : inputs) {
    port.unread = facts.why_host_waits.empty() && !facts.used_tensors.contains(port.name_in_file);
  }
  for (const auto& [input, axis, formula] : std::span(args.named_sizes, args.named_size_count)) {
    named_sizes.push_back({input, axis, SizeFormula::Parse(formula).value()});
    inputs[input].size_names[axis] = formula;
  }
}

void Ports::Correct(const std::vector<std::optional<Dims>>& seen) {
  for (std::size_t i = 0; !outputs_declared && i < outputs.size(); ++i) {
    if (!seen[i]) continue;
    Port& port = outputs[i];
    const Dims& shape = *seen[i];
    if (!std::exchange(port.has_rank, true)) port.shape.assign(shape.size(), LANEWAY_ANY_SIZE);
    for (std::size_t axis = 0; port.shape.size() == shape.size() && axis < shape.size(); ++axis) {
      if (port.shape[axis] != shape[axis]) port.shape[axis] = LANEWAY_ANY_SIZE;
    }
  }
}

void Ports::CheckRanks() const {
  for (const Port& port : outputs) {
    if (port.has_rank) continue;
    Refuse("the file gives output ", Quote(port.name), " no shape, and no trial has shown its ",
           "rank, so declare `outputs`");
  }
}

void Ports::Declare(Declaration& model) const {
  for (const Port& port : inputs) {
    model.Input({port.name.c_str(), port.type, ShapeOf(port.shape)}, port.optional);
  }
  for (const Port& port : outputs)
    model.Output({port.name.c_str(), port.type, ShapeOf(port.shape)});
}

bool Ports::HasText() const {
  return std::ranges::count(inputs, LANEWAY_BYTES, &Port::type) != 0 ||
         std::ranges::count(outputs, LANEWAY_BYTES, &Port::type) != 0;
}

std::vector<Feed> Ports::Feeds(const Batch& batch, const OrtMemoryInfo* memory,
                               const TextReader& read_text) const {
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < batch.input_count(); ++i) {
    const TensorView input = batch.input(i);
    const std::string& name = inputs[i].name_in_file;
    if (input.absent() || name.empty()) continue;
    const Dims dims = DimsOf(input.shape());
    // ONNX Runtime would copy an unread input to the host, unless it seemed to be there.
    const OrtMemoryInfo* place = inputs[i].unread ? HostMemory() : memory;
    feeds.push_back({name.c_str(),
                     input.type() == LANEWAY_BYTES
                         ? read_text(input, dims)
                         : View(place, input.data(), input.bytes(), dims, OnnxType(input.type()))});
  }
  return feeds;
}

std::vector<Fetch> Ports::Fetches(const OrtMemoryInfo* memory) const {
  std::vector<Fetch> fetches;
  fetches.reserve(outputs.size());
  for (const Port& port : outputs) {
    fetches.push_back({port.name_in_file.c_str(), port.IsFetchedToHost() ? HostMemory() : memory});
  }
  return fetches;
}

void* Ports::Place(const Batch& batch, std::size_t output, const Dims& shape,
                   std::size_t bytes) const {
  const Port& port = outputs[output];
  if (!ShapeMatches(port.shape, shape)) {
    throw HandlerError(
        LANEWAY_FAILED,
        Cat("output ", Quote(port.name), " is ", FormatShape(shape), ", and is described as ",
            FormatShape(port.shape), ": declare `outputs` with -1 for each size that varies"));
  }
  return batch.PlaceOutput(output, ShapeOf(shape), bytes);
}

}  // namespace laneway::onnx

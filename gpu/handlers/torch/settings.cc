#include "gpu/handlers/torch/settings.h"

#include <algorithm>
#include <span>

#include "gpu/handlers/graph_options.h"
#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

std::vector<Port> PortsOf(std::span<const LanewayTensorSpec> specs) {
  if (specs.empty()) {
    Refuse("a torch model needs `inputs` and `outputs`, each a list such as ",
           "[{name: x, type: FP32, shape: [-1, 8]}]");
  }
  std::vector<Port> ports;
  for (const LanewayTensorSpec& spec : specs) {
    ports.push_back({spec.name, spec.type, {spec.shape.dims, spec.shape.dims + spec.shape.rank}});
  }
  return ports;
}

}  // namespace

Settings::Settings(Setup& setup)
    : file(setup.File()),
      inputs(PortsOf({setup.args.inputs, setup.args.input_count})),
      outputs(PortsOf({setup.args.outputs, setup.args.output_count})),
      max_length(setup.options.Int("max_length", INT64_MAX, 1)),
      tolerance(setup.options.Float("tolerance", 0)),
      graphs(setup.options.Bool("graphs", true)),
      max_graphs(ReadMaxGraphs(setup.options)),
      probe(setup.options.Bool("probe", true)),
      tf32(setup.options.Bool("tf32", true)) {
  Options& options = setup.options;
  if (file.empty()) Refuse("a torch model needs a `file`: a .pt2 package, or TorchScript");
  if (!(tolerance >= 0 && tolerance < 1)) Refuse("options.tolerance: must be from 0 to below 1");

  const std::string rows = options.Choice("rows_independent", "auto", {"auto", "true", "false"});
  if (rows != "auto") rows_independent = rows == "true";
  if (const std::string list = options.String("batches", "auto"); list != "auto") {
    batches = SizesIn("batches", list);
  }
  if (const std::string list = options.String("lengths", "auto"); list != "auto") {
    lengths = list == "none" ? Dims() : SizesIn("lengths", list);
  }
  for (Port& input : inputs) {
    if (input.type == LANEWAY_INT32 || input.type == LANEWAY_INT64) {
      input.below = options.Int(input.name + ".below", 0, 0, INT32_MAX);
    }
  }
  for (const auto& size : std::span(setup.args.named_sizes, setup.args.named_size_count)) {
    named_sizes.push_back({size.input, size.axis, SizeFormula::Parse(size.formula).value()});
  }
  for (Port& output : outputs) output.bound = options.Int(output.name + ".bound", 0, 0);
  options.RefuseUnread();  // Now, rather than after a slow load.
}

const SizeFormula* Settings::FormulaOf(Axis axis) const {
  for (const NamedSize& size : named_sizes) {
    if (size.tensor == axis.input && size.axis == axis.axis) return &size.formula;
  }
  return nullptr;
}

bool Settings::HasText() const {
  const auto is_text = [](const Port& port) { return port.type == LANEWAY_BYTES; };
  return std::ranges::any_of(inputs, is_text) || std::ranges::any_of(outputs, is_text);
}

std::vector<std::string> NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

std::string FormatDims(const Dims& dims) {
  std::string text;
  for (const std::int64_t size : dims) text += Cat(text.empty() ? "" : ",", size);
  return Cat('[', text, ']');
}

}  // namespace laneway::pytorch

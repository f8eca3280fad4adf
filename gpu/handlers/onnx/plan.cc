#include "gpu/handlers/onnx/plan.h"

#include <algorithm>

#include "gpu/handlers/onnx/lookups.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

constexpr std::size_t kMaxNodesNamed = 8;
constexpr const char* kHasText = "it takes or returns text";

bool HasRows(const Port& port) { return !port.shape.empty() && port.Varies(0); }

// Runs the trials of what an option declares.
void Try(const char* option, const auto& trials) {
  try {
    trials();
  } catch (const HandlerError& failure) {
    Refuse("options.", option, ": ", failure.what());
  }
}

// ONNX Runtime keeps arithmetic on shapes on the host by choice, so those nodes are not named. Nor
// are the handler's own.
std::string DescribeHostNodes(const Network& network, const Session& session) {
  std::vector<NodeName> nodes = session.HostNodes();
  std::erase_if(nodes, [&](const NodeName& node) {
    return network.facts().shape_nodes.contains(node.name) || node.name.starts_with(kCheckName);
  });
  std::string text;
  for (std::size_t i = 0; i < std::min(nodes.size(), kMaxNodesNamed); ++i) {
    text += Cat(i == 0 ? "; on the CPU: " : ", ", Quote(nodes[i].name), " (",
                nodes[i].operator_name, ')');
  }
  if (nodes.size() > kMaxNodesNamed) text += Cat(" and ", nodes.size() - kMaxNodesNamed, " more");
  return text;
}

std::string WhyHostWaits(const Network& network, const Ports& ports, const Session& session) {
  if (ports.HasText()) return kHasText;
  const std::set<std::string> on_host = session.HostInputs();
  const std::vector<FileTensor> with_defaults = session.InputsWithDefaults();
  for (const Port& port : ports.inputs) {
    const std::string& name = port.name_in_file;
    // ONNX Runtime does not tell where it wants an input that has a default.
    if (std::ranges::count(with_defaults, name, &FileTensor::name) != 0) {
      return Cat("input ", Quote(port.name), " has a default");
    }
    if (on_host.contains(name) && network.facts().used_tensors.contains(name)) {
      return Cat("the host reads input ", Quote(port.name));
    }
  }
  if (!network.facts().why_host_waits.empty()) return network.facts().why_host_waits;
  // ONNX Runtime moves such an output to the device with a copy that does not follow the stream.
  const std::set<std::string> from_host = session.HostOutputs();
  for (const Port& port : ports.outputs) {
    if (port.IsFetchedToHost() || from_host.contains(port.name_in_file)) {
      return Cat("the host computes output ", Quote(port.name));
    }
  }
  return "";
}

}  // namespace

Plan::Plan(Setup& setup, const Network& network, const Session& session)
    : ports_(setup.args, network, session) {
  const Settings& settings = network.settings();
  Survey survey(network, ports_, session);
  if (settings.probe) ports_.Correct(survey.FindShapes());
  ports_.CheckRanks();
  ports_.Declare(setup.model);
  std::vector<LanewayShape> sample_shapes;
  for (const Dims& shape : survey.SampleShapes()) sample_shapes.push_back(ShapeOf(shape));
  setup.model.SampleShapes(sample_shapes);
  setup.model.PlacesOutputs();

  std::string description = "ONNX Runtime " + RuntimeVersion();
  description += PlanRows(setup, network, survey);
  description += PlanLengths(setup, settings, survey);
  if (settings.gpu) {
    description += PlanGraphs(setup, network, session);
    for (const std::string& cause : network.index_checks()) {
      gpu_.index_refusals.push_back(setup.model.AddRefusal(LANEWAY_INVALID, cause));
    }
  }
  setup.model.Describe(description);
}

std::string Plan::PlanRows(Setup& setup, const Network& network, Survey& survey) {
  const Settings& settings = network.settings();
  const bool any_rows = std::ranges::any_of(ports_.inputs, HasRows);
  if (!settings.batches.empty() && !any_rows) {
    Refuse("options.batches: no input's first dimension varies");
  }
  setup.model.Batches(settings.batches);

  std::string why = network.facts().why_rows_depend;
  if (ports_.HasText()) {
    why = kHasText;
  } else if (!std::ranges::all_of(ports_.inputs, HasRows) ||
             !std::ranges::all_of(ports_.outputs, HasRows)) {
    why = "not every tensor's first dimension varies";
  } else if (settings.rows_independent == false) {
    why = "options.rows_independent is false";
  }
  if (settings.rows_independent != true) {
    if (why.empty()) {
      why = "if no row can change another's result, add `rows_independent: true` to its options";
    }
    return any_rows ? "; not batched: " + why : "";
  }
  try {
    if (why.empty() && settings.probe) survey.CheckRows();
  } catch (const HandlerError& failure) {
    why = failure.what();
  }
  if (!why.empty() && settings.tries_rows) return "; not batched: " + why;
  if (!why.empty()) Refuse("options.rows_independent: ", why);
  rows_independent_ = true;
  setup.model.RowsIndependent();
  return ", rows independent";
}

std::string Plan::PlanLengths(Setup& setup, const Settings& settings, Survey& survey) {
  std::string why;
  if (LengthAxes(ports_.inputs).empty()) {
    why = "no input varies after its first dimension";
  } else if (ports_.HasText()) {
    why = kHasText;
  } else if (std::ranges::any_of(ports_.named_sizes, [](const NamedSize& size) {
               return size.axis != 0 && !size.formula.IsBareName();
             })) {
    why = "padding makes all lengths equal, and the named sizes do not allow that";
  }
  if (settings.lengths.empty()) {
    return why.empty() ? "; not padded: if zeros after a sequence never change its result, add "
                         "`lengths: [16, 32, 64, 128]`"
                       : "";
  }
  if (!why.empty()) Refuse("options.lengths: ", why);
  length_rules_ = LengthRules::Assume(ports_);
  if (settings.probe) Try("lengths", [&] { length_rules_ = survey.CheckPadding(); });
  setup.model.Lengths(settings.lengths);
  return rows_independent_ ? ", paddable" : "; paddable";
}

std::string Plan::PlanGraphs(Setup& setup, const Network& network, const Session& session) {
  std::string why = WhyHostWaits(network, ports_, session);
  gpu_.host_waits = !why.empty();
  if (why.empty()) why = network.facts().why_not_capturable;
  if (!network.settings().graphs) why = "options.graphs is false";
  setup.model.CacheGraphs(network.settings().max_graphs);
  setup.model.Capturable();
  setup.model.Overlaps();
  if (!why.empty()) setup.model.Eager(why);
  return DescribeHostNodes(network, session);
}

void Plan::Bounds(const Batch& batch) const {
  Shapes shapes;
  for (std::size_t i = 0; i < batch.input_count(); ++i) {
    shapes.push_back(DimsOf(batch.input(i).shape()));
  }
  length_rules_.Admit(ports_, shapes);
  for (std::size_t i = 0; i < ports_.outputs.size(); ++i) {
    const Port& port = ports_.outputs[i];
    LanewayShape bound = ShapeOf(port.shape);
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
      if (!port.Varies(axis)) continue;
      bound.dims[axis] = axis == 0 && rows_independent_
                             ? std::ranges::find_if_not(shapes, &Dims::empty)->front()
                             : length_rules_.SizeOf({i, axis}, shapes);
    }
    batch.SetBound(i, bound);
  }
}

}  // namespace laneway::onnx

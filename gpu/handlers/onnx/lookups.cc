#include "gpu/handlers/onnx/lookups.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "core/base/text.h"
#include "gpu/handlers/onnx/length_uses.h"
#include "gpu/handlers/onnx/nodes.h"

namespace laneway::onnx {
namespace {

// What an index means.
enum class Index : std::uint8_t {
  kSigned,       // A negative one counts from the end.
  kUnsigned,     // It may not be negative.
  kCoordinates,  // It is signed, and the indices' last dimension runs over several axes.
};

// One use of indices by an operator.
struct Lookup {
  std::string_view domain;
  std::string_view operator_name;
  int table;  // Among the node's inputs, as are the indices.
  int indices;
  Index index;
  std::string_view axis_attribute = "axis";  // The axis is 0 if the node does not have it.
};

constexpr std::array kLookups = {
    Lookup{"", "Gather", 0, 1, Index::kSigned},
    Lookup{"", "GatherElements", 0, 1, Index::kSigned},
    Lookup{"", "GatherND", 0, 1, Index::kCoordinates, "batch_dims"},
    Lookup{"", "Scatter", 0, 1, Index::kSigned},
    Lookup{"", "ScatterElements", 0, 1, Index::kSigned},
    Lookup{"", "ScatterND", 0, 1, Index::kCoordinates},
    Lookup{"", "RoiAlign", 0, 2, Index::kUnsigned},
    Lookup{"", "RotaryEmbedding", 1, 3, Index::kUnsigned},
    Lookup{kMicrosoft, "GatherBlockQuantized", 0, 1, Index::kSigned, "gather_axis"},
    Lookup{kMicrosoft, "GatherND", 0, 1, Index::kCoordinates},
    Lookup{kMicrosoft, "RotaryEmbedding", 2, 1, Index::kUnsigned},
    Lookup{kMicrosoft, "MRotaryEmbedding", 2, 1, Index::kUnsigned},
    Lookup{kMicrosoft, "GroupQueryAttention", 7, 9, Index::kUnsigned},
    Lookup{kMicrosoft, "WordConvEmbedding", 3, 0, Index::kUnsigned},
    // Words, segments and positions.
    Lookup{kMicrosoft, "EmbedLayerNormalization", 2, 0, Index::kUnsigned},
    Lookup{kMicrosoft, "EmbedLayerNormalization", 4, 1, Index::kUnsigned},
    Lookup{kMicrosoft, "EmbedLayerNormalization", 3, 8, Index::kUnsigned},
};

// What one graph or subgraph knows of its tensors.
struct Scope {
  std::map<std::string, const file::Tensor*> weights;  // That no message can override.
  std::map<std::string, std::string> inputs;           // The model's own, also after a check.
  std::map<std::string, int> ranks;                    // Where they are known.
  // What a search operator, such as BeamSearch, gives its subgraph. ONNX Runtime makes those
  // lengths and beams itself, and leaves the beams of later steps unwritten.
  std::set<std::string> from_search;
};

void NoteRanks(const google::protobuf::RepeatedPtrField<file::Value>& values, Scope& scope) {
  for (const file::Value& value : values) {
    const file::Value::TensorType& tensor = value.type().tensor_type();
    scope.ranks.erase(value.name());
    if (tensor.has_shape()) scope.ranks[value.name()] = tensor.shape().dim_size();
  }
}

// ONNX Runtime does not save the ranks that it infers, and it puts a Cast before a fused attention.
void PassRankOn(const file::Node& node, Scope& scope) {
  if (node.op_type() != "Cast" && !node.op_type().starts_with("Memcpy")) return;
  const auto rank = scope.ranks.find(node.input(0));
  if (rank != scope.ranks.end()) scope.ranks[node.output(0)] = rank->second;
}

Scope ScopeInside(const file::Node& node, const file::Graph& subgraph, Scope scope) {
  if (node.domain() != kMicrosoft) return scope;
  for (const file::Value& input : subgraph.input()) scope.from_search.insert(input.name());
  return scope;
}

bool NeedsCheck(const std::string& values, Bound bound, const Scope& scope) {
  if (bound != Bound::kTokens && scope.from_search.contains(values)) return false;
  const auto rank = scope.ranks.find(values);
  return rank == scope.ranks.end() || BoundsRank(bound, rank->second);
}

bool Has(const file::Node& node, const Lookup& lookup) {
  return node.op_type() == lookup.operator_name &&
         (node.domain() == kMicrosoft) == (lookup.domain == kMicrosoft) &&
         HasInput(node, lookup.table) && HasInput(node, lookup.indices);
}

// The larger weights are on the device.
bool GathersByFixedIndices(const file::Node& node, const Scope& scope) {
  if (node.op_type() != "Gather") return false;
  const auto indices = scope.weights.find(node.input(1));
  return indices != scope.weights.end() && indices->second->external_data().empty();
}

std::int64_t AxisOf(const file::Node& node, const Lookup& lookup) {
  return IntegerOf(node, lookup.axis_attribute, 0);
}

file::Attribute& AddAttribute(file::Node& node, const char* name, file::Attribute::Type type) {
  file::Attribute& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

void AddInteger(file::Node& node, const char* name, std::int64_t value) {
  AddAttribute(node, name, file::Attribute::INT).set_integer(value);
}

// Returns the name of the shape.
std::string AddShape(file::Graph& graph, const std::string& tensor, const std::string& name) {
  file::Node& shape = *graph.add_node();
  shape.set_op_type("Shape");
  shape.set_name(name);
  shape.add_input(tensor);
  shape.add_output(name);
  return name;
}

std::string OwnerOf(const file::Node& node, int input, const Scope& scope) {
  const auto own = scope.inputs.find(node.input(input));
  return own != scope.inputs.end() ? "input " + Quote(own->second) : "node " + Quote(node.name());
}

std::string CauseOf(const file::Node& node, const Lookup& lookup, const Scope& scope) {
  const std::string& table = node.input(lookup.table);
  const std::string owner = OwnerOf(node, lookup.indices, scope);
  const auto weight = scope.weights.find(table);
  const int rank = weight != scope.weights.end() ? weight->second->dims_size() : 0;
  const std::int64_t axis = AxisOf(node, lookup);
  if (lookup.index == Index::kCoordinates || axis < -rank || axis >= rank) {
    return Cat(owner, " has an index outside tensor ", Quote(table));
  }
  const std::int64_t size = weight->second->dims(static_cast<int>((axis + rank) % rank));
  return Cat(owner, " has an index outside ", lookup.index == Index::kSigned ? -size : 0, " to ",
             size - 1, ", the bounds of table ", Quote(table));
}

class Rewriter {
 public:
  explicit Rewriter(const std::optional<std::set<std::string>>& host_nodes)
      : host_nodes_(host_nodes) {}

  [[nodiscard]] const std::vector<std::string>& causes() const { return causes_; }

  // NOLINTNEXTLINE(misc-no-recursion): graphs nest.
  void Rewrite(file::Graph& graph, Scope scope) {
    for (const file::Tensor& weight : graph.initializer()) scope.weights[weight.name()] = &weight;
    for (const file::Value& input : graph.input()) scope.weights.erase(input.name());
    NoteRanks(graph.value_info(), scope);
    NoteRanks(graph.input(), scope);
    google::protobuf::RepeatedPtrField<file::Node> nodes;
    nodes.Swap(graph.mutable_node());
    std::vector<file::Node> fixed;
    for (file::Node& node : nodes) {
      for (file::Attribute& attribute : *node.mutable_attribute()) {
        if (!attribute.has_graph()) continue;
        Rewrite(*attribute.mutable_graph(), ScopeInside(node, attribute.graph(), scope));
      }
      PassRankOn(node, scope);
      for (const LengthUse& use : LengthUsesOf(node)) {
        if (!NeedsCheck(node.input(use.values), use.bound, scope)) continue;
        AddLengthCheck(graph, node, use, scope);
      }
      for (const Lookup& lookup : kLookups) {
        const std::string_view type = Has(node, lookup) ? CheckFor(node, scope) : "";
        if (type == kCheckFixed) {
          fixed.push_back(MakeCheck(type, node, lookup, scope));
        } else if (!type.empty()) {
          const file::Node& check = *graph.add_node() = MakeCheck(type, node, lookup, scope);
          node.set_input(lookup.indices, check.output(0));
        }
      }
      *graph.add_node() = std::move(node);
    }
    // Of the nodes whose outputs no node reads, ONNX Runtime works towards the last one first. In
    // any other order these would keep every table in memory until the run ends.
    std::move(fixed.rbegin(), fixed.rend(), RepeatedPtrFieldBackInserter(graph.mutable_node()));
  }

 private:
  // A check runs where its lookup does, and so adds no copy between the host and the GPU. Returns
  // nothing where the lookup's own kernel reports a bad index, and a check would only be in the way
  // of arithmetic on shapes. Gather stays inside its table, so its check may come after it.
  [[nodiscard]] std::string_view CheckFor(const file::Node& node, const Scope& scope) const {
    const bool fixed = GathersByFixedIndices(node, scope);
    if (!host_nodes_) return fixed ? "" : kCheckOnHost;
    if (!host_nodes_->contains(node.name())) return fixed ? kCheckFixed : kCheckOnGpu;
    const std::string& type = node.op_type();
    return type.starts_with("Gather") || type.starts_with("Scatter") ? "" : kCheckOnHost;
  }

  file::Node NewCheck(std::string_view type, std::int64_t axis, std::string cause) {
    file::Node check;
    check.set_domain(kCheckDomain);
    check.set_op_type(std::string(type));
    check.set_name(Cat(kCheckName, causes_.size()));
    check.add_output(check.name());
    AddInteger(check, "number", std::ssize(causes_));
    AddInteger(check, "axis", axis);
    AddAttribute(check, "cause", file::Attribute::STRING).set_text(cause);
    causes_.push_back(std::move(cause));
    return check;
  }

  file::Node MakeCheck(std::string_view type, const file::Node& node, const Lookup& lookup,
                       const Scope& scope) {
    file::Node check = NewCheck(type, AxisOf(node, lookup), CauseOf(node, lookup, scope));
    check.add_input(node.input(lookup.indices));
    check.add_input(node.input(lookup.table));
    AddInteger(check, "coordinates", lookup.index == Index::kCoordinates ? 1 : 0);
    AddInteger(check, "from_end", lookup.index != Index::kUnsigned ? 1 : 0);
    return check;
  }

  // Values that a GPU's kernel reads on the host are checked there. That check is given the shapes
  // of the other tensors, since ONNX Runtime would copy the tensors themselves to the host.
  void AddLengthCheck(file::Graph& graph, file::Node& node, const LengthUse& use, Scope& scope) {
    const bool on_gpu = host_nodes_ && !host_nodes_->contains(node.name()) && !use.read_on_host;
    file::Node check = NewCheck(on_gpu ? kCheckLengthsOnGpu : kCheckLengthsOnHost, use.axis,
                                Cat(OwnerOf(node, use.values, scope), ' ', FaultOf(node, use)));
    const auto operand = [&](int input) {
      if (!use.read_on_host) return node.input(input);
      return AddShape(graph, node.input(input), Cat(check.name(), " shape ", input));
    };
    check.add_input(node.input(use.values));
    check.add_input(operand(use.table));
    check.add_input(use.other ? operand(*use.other) : "");
    check.add_input(use.scalar ? node.input(*use.scalar) : "");
    AddInteger(check, "bound", static_cast<std::int64_t>(use.bound));
    AddInteger(check, "given_shapes", use.read_on_host ? 1 : 0);
    if (const auto input = scope.inputs.find(node.input(use.values)); input != scope.inputs.end()) {
      scope.inputs.emplace(check.output(0), input->second);
    }
    node.set_input(use.values, check.output(0));
    *graph.add_node() = std::move(check);
  }

  const std::optional<std::set<std::string>>& host_nodes_;
  std::vector<std::string> causes_;
};

}  // namespace

std::vector<std::string> CheckLookups(file::Graph& graph,
                                      const std::optional<std::set<std::string>>& host_nodes) {
  Scope scope;
  for (const file::Value& input : graph.input()) scope.inputs[input.name()] = input.name();
  Rewriter rewriter(host_nodes);
  rewriter.Rewrite(graph, std::move(scope));
  return rewriter.causes();
}

}  // namespace laneway::onnx

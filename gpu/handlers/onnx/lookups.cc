#include "gpu/handlers/onnx/lookups.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "core/base/text.h"

namespace laneway::onnx {
namespace {

constexpr std::string_view kMicrosoft = "com.microsoft";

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
    // Words, segments and positions.
    Lookup{kMicrosoft, "EmbedLayerNormalization", 2, 0, Index::kUnsigned},
    Lookup{kMicrosoft, "EmbedLayerNormalization", 4, 1, Index::kUnsigned},
    Lookup{kMicrosoft, "EmbedLayerNormalization", 3, 8, Index::kUnsigned},
};

// What one graph or subgraph knows of its tensors.
struct Scope {
  std::map<std::string, const file::Tensor*> weights;  // That no message can override.
  std::set<std::string> inputs;                        // The model's own.
};

bool Has(const file::Node& node, const Lookup& lookup) {
  const auto is_given = [&](int at) { return at < node.input_size() && !node.input(at).empty(); };
  return node.op_type() == lookup.operator_name &&
         (node.domain() == kMicrosoft) == (lookup.domain == kMicrosoft) && is_given(lookup.table) &&
         is_given(lookup.indices);
}

// The larger weights are on the device.
bool GathersByFixedIndices(const file::Node& node, const Scope& scope) {
  if (node.op_type() != "Gather") return false;
  const auto indices = scope.weights.find(node.input(1));
  return indices != scope.weights.end() && indices->second->external_data().empty();
}

std::int64_t AxisOf(const file::Node& node, const Lookup& lookup) {
  const auto found =
      std::ranges::find(node.attribute(), lookup.axis_attribute, &file::Attribute::name);
  return found != node.attribute().end() ? found->integer() : 0;
}

file::Attribute& AddAttribute(file::Node& node, const char* name, file::Attribute::Type type) {
  file::Attribute& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

std::string CauseOf(const file::Node& node, const Lookup& lookup, const Scope& scope) {
  const std::string& indices = node.input(lookup.indices);
  const std::string& table = node.input(lookup.table);
  const std::string owner =
      scope.inputs.contains(indices) ? "input " + Quote(indices) : "node " + Quote(node.name());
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
    google::protobuf::RepeatedPtrField<file::Node> nodes;
    nodes.Swap(graph.mutable_node());
    std::vector<file::Node> fixed;
    for (file::Node& node : nodes) {
      for (file::Attribute& attribute : *node.mutable_attribute()) {
        if (attribute.has_graph()) Rewrite(*attribute.mutable_graph(), scope);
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

  file::Node MakeCheck(std::string_view type, const file::Node& node, const Lookup& lookup,
                       const Scope& scope) {
    file::Node check;
    check.set_domain(kCheckDomain);
    check.set_op_type(std::string(type));
    check.set_name(Cat("index check ", causes_.size()));
    check.add_input(node.input(lookup.indices));
    check.add_input(node.input(lookup.table));
    check.add_output(check.name());
    const auto add_integer = [&](const char* name, std::int64_t value) {
      AddAttribute(check, name, file::Attribute::INT).set_integer(value);
    };
    add_integer("number", std::ssize(causes_));
    add_integer("axis", AxisOf(node, lookup));
    add_integer("coordinates", lookup.index == Index::kCoordinates ? 1 : 0);
    add_integer("from_end", lookup.index != Index::kUnsigned ? 1 : 0);
    causes_.push_back(CauseOf(node, lookup, scope));
    AddAttribute(check, "cause", file::Attribute::STRING).set_text(causes_.back());
    return check;
  }

  const std::optional<std::set<std::string>>& host_nodes_;
  std::vector<std::string> causes_;
};

}  // namespace

std::vector<std::string> CheckLookups(file::Graph& graph,
                                      const std::optional<std::set<std::string>>& host_nodes) {
  Scope scope;
  for (const file::Value& input : graph.input()) scope.inputs.insert(input.name());
  Rewriter rewriter(host_nodes);
  rewriter.Rewrite(graph, std::move(scope));
  return rewriter.causes();
}

}  // namespace laneway::onnx

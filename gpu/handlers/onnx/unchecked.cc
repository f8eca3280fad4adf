#include "gpu/handlers/onnx/unchecked.h"

#include <map>
#include <string_view>
#include <vector>

#include "core/base/text.h"
#include "gpu/handlers/onnx/nodes.h"

namespace laneway::onnx {
namespace {

std::vector<int> UncheckedInputs(const file::Node& node) {
  static const std::map<std::string_view, std::vector<int>> kInputs = {
      {"ConvStateReplay", {3}},
      {"DynamicSparseAttention", {7, 8, 9, 13}},
      {"GatedDeltaNet", {3}},
      {"GatedDeltaNetStateReplay", {3}},
      {"GatedRelativePositionBias", {6}},
      {"Mamba2Verify", {9}},
      {"PackedAttention", {3, 4}},
      {"PackedMultiHeadAttention", {4, 5}},
      {"PackedSparseAttentionIndexer", {6, 7, 11, 15}},
      {"PackedSparseAttentionIndexerMerge", {1, 2, 3, 4, 6}},
      {"PagedAttention", {5, 6, 7, 10}},
      {"RMSNormRotary", {2}},
      {"RestorePadding", {1}},
      {"SparseAttention", {5, 6, 8}},
      {"SparseAttentionIndexer", {11, 12}},
      {"SparsePagedAttention", {5, 6, 7, 8, 9, 10, 13}},
      {"SpeculativePrefixCommit", {2, 3, 4, 5, 6}},
      {"VarlenCausalConvWithState", {2}},
      {"VarlenNGramHashMapping", {3}},
  };
  if (node.domain() != kMicrosoft) return {};
  if (node.op_type() == "GroupQueryAttention" && HasInput(node, kQueryLengthsInput)) {
    return {kQueryLengthsInput, 5};
  }
  const auto found = kInputs.find(node.op_type());
  return found != kInputs.end() ? found->second : std::vector<int>{};
}

// `trusted` holds the weights, and the offsets that RemovePadding makes from checked lengths.
// NOLINTNEXTLINE(misc-no-recursion): graphs nest.
std::string FindUnchecked(const file::Graph& graph, const std::set<std::string>& host_nodes,
                          std::set<std::string> trusted) {
  for (const file::Tensor& weight : graph.initializer()) trusted.insert(weight.name());
  for (const file::Value& input : graph.input()) trusted.erase(input.name());
  for (const file::Node& node : graph.node()) {
    for (const file::Attribute& attribute : node.attribute()) {
      if (!attribute.has_graph()) continue;
      std::string why = FindUnchecked(attribute.graph(), host_nodes, trusted);
      if (!why.empty()) return why;
    }
    if (node.op_type() == "RemovePadding" && node.output_size() > 2) {
      trusted.insert({node.output(1), node.output(2)});
    }
    if (host_nodes.contains(node.name())) continue;
    for (const int input : UncheckedInputs(node)) {
      if (!HasInput(node, input) || trusted.contains(node.input(input))) continue;
      return Cat("node ", Quote(node.name()), " (", node.op_type(), ") takes offsets from tensor ",
                 Quote(node.input(input)), ", which cannot be checked on a GPU");
    }
  }
  return "";
}

}  // namespace

std::string WhyUncheckable(const file::Graph& graph, const std::set<std::string>& host_nodes) {
  return FindUnchecked(graph, host_nodes, {});
}

}  // namespace laneway::onnx

#include "gpu/handlers/onnx/graph.h"

#include <algorithm>
#include <string_view>

#include "core/base/text.h"

namespace laneway::onnx {
namespace {

// Operators that draw no random numbers, and whose kernels keep no memory that a later shape would
// replace. Gemm does keep some, and is rewritten. FusedConv clears its output on another stream.
// Each list begins and ends with a space.
constexpr std::string_view kCapturable =
    " Abs Add And ArgMax ArgMin Attention AveragePool BatchNormalization BiasAdd BiasGelu"
    " BiasSoftmax BiasSplitGelu Cast Ceil Clip Concat ConstantOfShape Conv ConvTranspose Cos CumSum"
    " DepthToSpace DequantizeLinear Div Einsum Elu EmbedLayerNormalization Equal Erf Exp Expand"
    " FastGelu Flatten Floor FusedMatMul Gather GatherElements GatherND Gelu Gemm"
    " GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GridSample GroupNorm HardSigmoid"
    " HardSwish Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Less"
    " LessOrEqual Log LogSoftmax MatMul MatMulInteger MatMulNBits Max MaxPool MemcpyFromHost Min"
    " Mod Mul MultiHeadAttention Neg Not OneHot Or PRelu Pad Pow QuantizeLinear QuickGelu"
    " RMSNormalization Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax"
    " ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize RotaryEmbedding"
    " Round ScatterElements ScatterND Selu Shape Sigmoid Sign SimplifiedLayerNormalization Sin Size"
    " SkipLayerNormalization SkipSimplifiedLayerNormalization Slice Softmax Softplus Softsign"
    " SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Upsample"
    " Where Xor ";
// Operators that take indices or sizes in their inputs after the first, and in any input.
constexpr std::string_view kIndexLater =
    " Compress Expand GRU Gather GatherBlockQuantized GatherElements GatherND LSTM MaxUnpool OneHot"
    " Pad RNN Reshape Resize ReverseSequence RoiAlign Scatter ScatterElements ScatterND Slice Split"
    " Tile TopK Upsample ";
constexpr std::string_view kIndexAnywhere =
    " ConstantOfShape EmbedLayerNormalization GroupQueryAttention Range ";

bool IsAmong(const file::Node& node, std::string_view operators) {
  return operators.find(' ' + node.op_type() + ' ') != std::string_view::npos;
}

bool HasSubgraph(const file::Node& node) {
  return std::ranges::any_of(node.attribute(), &file::Attribute::has_graph);
}

bool IsGemmWithBias(const file::Node& node) {
  return node.op_type() == "Gemm" && node.input_size() > 2 && !node.input(2).empty();
}

bool ScalesBias(const file::Node& node) {
  return IsGemmWithBias(node) && std::ranges::any_of(node.attribute(), [](const auto& attribute) {
           return attribute.name() == "beta" && attribute.number() != 1;
         });
}

void KeepFirst(std::string& reason, const std::string& another) {
  if (reason.empty()) reason = another;
}

void FindReasons(const file::Node& node, GraphFacts& facts) {
  const std::string named = Cat("node ", Quote(node.name()), " (", OneLine(node.op_type()), ')');
  if (node.op_type().starts_with("DynamicQuantize")) {
    KeepFirst(facts.why_rows_depend, named + " quantises all rows by one scale");
  }
  if (node.op_type() == "MemcpyToHost" && node.input_size() == 1) {
    KeepFirst(facts.why_host_waits, Cat("the host reads tensor ", Quote(node.input(0))));
  } else if (HasSubgraph(node)) {
    KeepFirst(facts.why_host_waits, named + " decides on the host what runs");
  } else if (!IsAmong(node, kCapturable) || ScalesBias(node)) {
    KeepFirst(facts.why_not_capturable, named + " is not known to be safe to capture");
  }
}

// To add the bias, ONNX Runtime's Gemm multiplies by a vector of ones, which it frees and makes
// again whenever more rows come. An earlier capture would go on reading the old one.
void SplitGemm(file::Node gemm, file::Graph& graph) {
  file::Node add;
  add.set_op_type("Add");
  add.set_name(gemm.name() + " (bias)");
  add.add_input(gemm.output(0) + " (without bias)");
  add.add_input(gemm.input(2));
  add.add_output(gemm.output(0));

  // Unlike an older Gemm, it needs no bias. Its other attributes are Gemm's.
  gemm.set_op_type("FusedMatMul");
  gemm.set_domain("com.microsoft");
  gemm.mutable_input()->RemoveLast();
  gemm.set_output(0, add.input(0));
  auto& attributes = *gemm.mutable_attribute();
  const auto beta = std::ranges::find(attributes, "beta", &file::Attribute::name);
  if (beta != attributes.end()) attributes.erase(beta);
  *graph.add_node() = std::move(gemm);
  *graph.add_node() = std::move(add);
}

// Makes a tensor an output. Returns false if it was one already.
bool Expose(file::Graph& graph, const std::string& tensor) {
  if (std::ranges::count(graph.output(), tensor, &file::Value::name) != 0) return false;
  graph.add_output()->set_name(tensor);
  return true;
}

}  // namespace

void DropStaleInputs(file::Graph& graph, std::set<std::string> real_inputs) {
  for (const file::Tensor& weight : graph.initializer()) real_inputs.insert(weight.name());
  auto& inputs = *graph.mutable_input();
  const auto is_stale = [&](const file::Value& input) {
    return !real_inputs.contains(input.name());
  };
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_stale), inputs.end());
}

void NameNodes(file::Graph& graph, const std::string& prefix) {  // NOLINT(misc-no-recursion)
  for (file::Node& node : *graph.mutable_node()) {
    const auto output = std::ranges::find_if_not(node.output(), &std::string::empty);
    if (node.name().empty() && output != node.output().end()) node.set_name("for " + *output);
    node.set_name(prefix + node.name());
    for (file::Attribute& attribute : *node.mutable_attribute()) {
      if (!attribute.has_graph()) continue;
      NameNodes(*attribute.mutable_graph(), Cat(node.name(), '/', attribute.name(), '/'));
    }
  }
}

GraphFacts Examine(const file::Graph& graph) {
  GraphFacts facts;
  std::set<std::string> from_values;
  for (const file::Value& input : graph.input()) from_values.insert(input.name());
  for (const file::Tensor& weight : graph.initializer()) from_values.erase(weight.name());
  std::set<std::string> computed;
  const auto follows_values = [&](const std::string& name) { return from_values.contains(name); };
  for (const file::Node& node : graph.node()) {
    FindReasons(node, facts);
    facts.used_tensors.insert(node.input().begin(), node.input().end());
    computed.insert(node.output().begin(), node.output().end());
    // A subgraph may read any tensor.
    const bool reads_values =
        HasSubgraph(node) || std::ranges::any_of(node.input(), follows_values);
    if (!reads_values || IsAmong(node, " Shape Size ")) {
      facts.shape_nodes.insert(node.name());
      continue;
    }
    from_values.insert(node.output().begin(), node.output().end());
    from_values.erase("");
    if (HasSubgraph(node) || IsAmong(node, kIndexAnywhere) ||
        (IsAmong(node, kIndexLater) &&
         std::any_of(node.input().begin() + 1, node.input().end(), follows_values))) {
      facts.indexes_by_value = true;
    }
  }
  for (const file::Value& output : graph.output()) {
    if (computed.contains(output.name())) continue;
    KeepFirst(facts.why_host_waits, Cat("no node computes output ", Quote(output.name())));
  }
  if (!facts.why_host_waits.empty()) facts.why_not_capturable = facts.why_host_waits;
  return facts;
}

// An output's memory is not used again during a run, so a capture can still read it afterwards.
std::vector<std::string> PrepareForCapture(file::Graph& graph) {
  google::protobuf::RepeatedPtrField<file::Node> nodes;
  nodes.Swap(graph.mutable_node());
  std::vector<std::string> added;
  for (file::Node& node : nodes) {
    if (node.op_type() == "MemcpyFromHost" && Expose(graph, node.input(0))) {
      added.push_back(node.input(0));
    }
    if (IsGemmWithBias(node)) {
      SplitGemm(std::move(node), graph);
    } else {
      *graph.add_node() = std::move(node);
    }
  }
  return added;
}

}  // namespace laneway::onnx

#include "gpu/handlers/onnx/graph.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gpu/handlers/onnx/lookups.h"

namespace laneway::onnx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Step {
  std::string output;
  std::string operation;
  std::vector<std::string> inputs;
};

// Its input is x, its weight is w, and its output is y.
file::Graph GraphOf(const std::vector<Step>& steps) {
  file::Graph graph;
  graph.add_input()->set_name("x");
  graph.add_initializer()->set_name("w");
  graph.add_output()->set_name("y");
  for (const Step& step : steps) {
    file::Node& node = *graph.add_node();
    node.set_op_type(step.operation);
    node.add_output(step.output);
    for (const std::string& input : step.inputs) node.add_input(input);
  }
  NameNodes(graph);
  return graph;
}

void SetAttribute(file::Node& node, const std::string& name, float number) {
  file::Attribute& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_number(number);
}

TEST(OnnxGraph, ArithmeticOnShapesIsCapturableAndIndexesByNoValue) {
  const GraphFacts facts = Examine(
      GraphOf({{"s", "Shape", {"x"}}, {"t", "Concat", {"s", "w"}}, {"y", "Reshape", {"x", "t"}}}));
  EXPECT_THAT(facts.shape_nodes, ElementsAre("for s", "for t"));
  EXPECT_FALSE(facts.indexes_by_value);
  EXPECT_EQ(facts.why_not_capturable, "");
}

TEST(OnnxGraph, ValuesThatReachAnIndexAreNoticed) {
  EXPECT_TRUE(
      Examine(GraphOf({{"i", "Cast", {"x"}}, {"y", "Gather", {"w", "i"}}})).indexes_by_value);
  EXPECT_TRUE(Examine(GraphOf({{"y", "ConstantOfShape", {"x"}}})).indexes_by_value);
  EXPECT_FALSE(Examine(GraphOf({{"y", "Gather", {"x", "w"}}})).indexes_by_value);
}

TEST(OnnxGraph, AnOperatorThatIsNotListedRunsEagerlyWithoutWaiting) {
  for (const char* operation : {"RandomNormalLike", "NonZero", "Mat", ""}) {
    const GraphFacts facts = Examine(GraphOf({{"y", operation, {"x"}}}));
    EXPECT_THAT(facts.why_not_capturable, HasSubstr("node 'for y'"));
    EXPECT_EQ(facts.why_host_waits, "");
  }
}

TEST(OnnxGraph, WhatTheHostReadsOrDecidesMakesItWait) {
  file::Graph branching = GraphOf({{"y", "If", {"w"}}});
  branching.mutable_node(0)->add_attribute()->mutable_graph();
  for (const auto& [graph, cause] :
       {std::pair(GraphOf({{"y", "MemcpyToHost", {"x"}}}), "the host reads tensor 'x'"),
        std::pair(GraphOf({{"z", "Neg", {"x"}}}), "no node computes output 'y'"),
        std::pair(branching, "(If) decides on the host")}) {
    EXPECT_THAT(Examine(graph).why_host_waits, HasSubstr(cause));
    EXPECT_THAT(Examine(graph).why_not_capturable, HasSubstr(cause));
  }
}

TEST(OnnxGraph, WhatTheHostSendsBecomesAnOutputOnce) {
  file::Graph graph = GraphOf({{"s", "Shape", {"x"}},
                               {"a", "MemcpyFromHost", {"s"}},
                               {"b", "MemcpyFromHost", {"s"}},
                               {"y", "Add", {"a", "b"}}});
  EXPECT_THAT(PrepareForCapture(graph), ElementsAre("s"));
  EXPECT_EQ(graph.output_size(), 2);
  EXPECT_EQ(graph.node_size(), 4);
}

TEST(OnnxGraph, AGemmAddsItsBiasApart) {
  file::Graph graph = GraphOf({{"h", "Gemm", {"x", "w"}}, {"y", "Gemm", {"h", "w", "bias"}}});
  SetAttribute(*graph.mutable_node(1), "beta", 1);
  SetAttribute(*graph.mutable_node(1), "alpha", 2);
  EXPECT_EQ(Examine(graph).why_not_capturable, "");
  PrepareForCapture(graph);
  ASSERT_EQ(graph.node_size(), 3);
  EXPECT_EQ(graph.node(0).op_type(), "Gemm");
  const file::Node& product = graph.node(1);
  EXPECT_EQ(product.op_type(), "FusedMatMul");
  EXPECT_THAT(product.input(), ElementsAre("h", "w"));
  ASSERT_EQ(product.attribute_size(), 1);
  EXPECT_EQ(product.attribute(0).name(), "alpha");
  EXPECT_THAT(graph.node(2).input(), ElementsAre(product.output(0), "bias"));
  EXPECT_THAT(graph.node(2).output(), ElementsAre("y"));
}

TEST(OnnxGraph, AGemmThatScalesItsBiasRunsEagerly) {
  file::Graph graph = GraphOf({{"y", "Gemm", {"x", "w", "bias"}}});
  SetAttribute(*graph.mutable_node(0), "beta", 0.5);
  EXPECT_THAT(Examine(graph).why_not_capturable, HasSubstr("(Gemm)"));
}

const std::set<std::string> kAllOnGpu;

std::vector<std::string> OperatorsOf(const file::Graph& graph) {
  std::vector<std::string> operators;
  for (const file::Node& node : graph.node()) operators.push_back(node.op_type());
  return operators;
}

TEST(OnnxGraph, ALookupInAWeightTakesCheckedIndices) {
  file::Graph graph = GraphOf({{"next", "Add", {"x", "x"}},
                               {"columns", "Gather", {"w", "next"}},
                               {"y", "EmbedLayerNormalization", {"x", "", "w", "w", ""}}});
  for (const int size : {7, 3}) graph.mutable_initializer(0)->add_dims(size);
  file::Attribute& axis = *graph.mutable_node(1)->add_attribute();
  axis.set_name("axis");
  axis.set_integer(-1);
  graph.mutable_node(2)->set_domain("com.microsoft");
  EXPECT_THAT(
      CheckLookups(graph, kAllOnGpu),
      ElementsAre("node 'for columns' has an index outside -3 to 2, the bounds of table 'w'",
                  "input 'x' has an index outside 0 to 6, the bounds of table 'w'"));
  ASSERT_THAT(OperatorsOf(graph),
              ElementsAre("Add", kCheckOnGpu, "Gather", kCheckOnGpu, "EmbedLayerNormalization"));
  EXPECT_THAT(graph.node(1).input(), ElementsAre("next", "w"));
  EXPECT_THAT(graph.node(2).input(), ElementsAre("w", graph.node(1).output(0)));
}

TEST(OnnxGraph, AWeightThatAMessageMayReplaceHasNoFixedBounds) {
  file::Graph graph = GraphOf({{"y", "Gather", {"w", "x"}}});
  graph.mutable_initializer(0)->add_dims(7);
  graph.add_input()->set_name("w");
  EXPECT_THAT(CheckLookups(graph, kAllOnGpu),
              ElementsAre("input 'x' has an index outside tensor 'w'"));
}

TEST(OnnxGraph, GathersByFixedIndicesAreCheckedWithNoKernelAndListedLastFirst) {
  file::Graph graph = GraphOf({{"a", "Gather", {"x", "w"}},
                               {"b", "Gather", {"a", "w"}},
                               {"y", "GatherElements", {"b", "w"}}});
  CheckLookups(graph, kAllOnGpu);
  ASSERT_THAT(OperatorsOf(graph), ElementsAre("Gather", "Gather", kCheckOnGpu, "GatherElements",
                                              kCheckFixed, kCheckFixed));
  EXPECT_THAT(graph.node(0).input(), ElementsAre("x", "w"));
  EXPECT_THAT(graph.node(4).input(), ElementsAre("w", "a"));
}

TEST(OnnxGraph, ANodeOnTheHostIsCheckedThereUnlessItChecksItself) {
  file::Graph graph = GraphOf({{"a", "ScatterND", {"x", "x", "x"}},
                               {"b", "RoiAlign", {"a", "x", "x"}},
                               {"y", "Gather", {"b", "x"}}});
  CheckLookups(graph, std::set<std::string>{"for a", "for b"});
  EXPECT_THAT(OperatorsOf(graph),
              ElementsAre("ScatterND", kCheckOnHost, "RoiAlign", kCheckOnGpu, "Gather"));
}

}  // namespace
}  // namespace laneway::onnx

// What the nodes of an optimised ONNX graph say about serving it. Nodes must be in the order in
// which they can run, as ONNX Runtime saves them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "proto/onnx_model.pb.h"

namespace laneway::onnx {

// Each reason is empty if there is none.
struct GraphFacts {
  std::string why_rows_depend;
  // On a GPU: the host reads or writes some of the tensors, so a run must wait for the device.
  std::string why_host_waits;
  std::string why_not_capturable;
  // Whether an input's values may be used as indices, sizes or counts.
  bool indexes_by_value = false;
  // The nodes whose results follow from the inputs' shapes, whatever their values.
  std::set<std::string> shape_nodes;
  std::set<std::string> used_tensors;
};

// A file may list its weights among its inputs, where they stay after optimising has removed them.
void DropStaleInputs(file::Graph& graph, std::set<std::string> real_inputs);

// Gives each node without a name one that tells its first output. The names in a subgraph
// get its path before them, so that no two are alike.
void NameNodes(file::Graph& graph, const std::string& prefix = "");

GraphFacts Examine(const file::Graph& graph);

// Changes a capturable graph so that its captures stay valid, with the same results. Returns the
// outputs that it added: the tensors that the host computes from shapes, and copies to the device.
std::vector<std::string> PrepareForCapture(file::Graph& graph);

}  // namespace laneway::onnx

// Finds the operators that follow offsets on a GPU which the handler has no check for, such as
// offsets that must agree with each other.
#pragma once

#include <set>
#include <string>

#include "proto/onnx_model.pb.h"

namespace laneway::onnx {

// Names the first node on the GPU whose unchecked offsets a message could decide, or is empty.
// `host_nodes` names the nodes that stay on the host, where ONNX Runtime validates the offsets.
std::string WhyUncheckable(const file::Graph& graph, const std::set<std::string>& host_nodes);

}  // namespace laneway::onnx

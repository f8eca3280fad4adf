// Puts kernels into a captured graph. They run in the context that is current when they
// are added: under another than the graph's own they escape its fence, and stall other lanes.
#pragma once

#include <cuda.h>

#include <vector>

namespace laneway {

struct GraphNode {
  CUgraph graph;
  CUgraphNode node;
};

// Runs on one thread.
struct SmallKernel {
  CUkernel kernel;
  void* argument;
};

// Those of child graphs too, in the order of capture.
std::vector<GraphNode> KernelsOf(CUgraph graph);

// CUDA cannot copy a graph that allocates or frees memory, or that has a conditional node.
bool CanBeCopied(CUgraph graph);

void InsertBefore(const GraphNode& next, SmallKernel kernel);

// After every node.
void Append(CUgraph graph, SmallKernel kernel);

}  // namespace laneway

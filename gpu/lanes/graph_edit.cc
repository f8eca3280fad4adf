#include "gpu/lanes/graph_edit.h"

#include <algorithm>
#include <cstdint>

#include "gpu/lanes/driver.h"

namespace laneway {
namespace {

// CUgraphEdgeData, which marks an edge whose second kernel may begin early. Drivers before CUDA
// 12.3 have no such edges, and only the older form of each call that takes one.
using EdgeData = std::uint64_t;

struct Edges {
  std::vector<CUgraphNode> from;
  std::vector<EdgeData> data;
};

bool HasEdgeData() { return FindDriverSymbol("cuGraphRemoveDependencies_v2") != nullptr; }

Edges EdgesInto(CUgraphNode node) {
  using Old = CUresult(CUgraphNode, CUgraphNode*, std::size_t*);
  using New = CUresult(CUgraphNode, CUgraphNode*, EdgeData*, std::size_t*);
  std::size_t count = 0;
  const auto list = [&](CUgraphNode* from, EdgeData* data) {
    Require(HasEdgeData()
                ? CallDriver<New>("cuGraphNodeGetDependencies_v2", node, from, data, &count)
                : CallDriver<Old>("cuGraphNodeGetDependencies", node, from, &count),
            "cannot list a graph's edges");
  };
  list(nullptr, nullptr);
  Edges edges{std::vector<CUgraphNode>(count), std::vector<EdgeData>(count)};
  if (count != 0) list(edges.from.data(), edges.data.data());
  return edges;
}

// Adds or removes one edge, by the older name of the driver's call.
CUresult ChangeEdge(const std::string& call, CUgraphNode from, const GraphNode& to, EdgeData data) {
  using Old = CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, std::size_t);
  using New = CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, EdgeData*, std::size_t);
  return HasEdgeData()
             ? CallDriver<New>((call + "_v2").c_str(), to.graph, &from, &to.node, &data, 1)
             : CallDriver<Old>(call.c_str(), to.graph, &from, &to.node, 1);
}

std::vector<CUgraphNode> NodesOf(CUgraph graph) {
  std::size_t count = 0;
  Require(LANEWAY_DRIVER(cuGraphGetNodes, graph, nullptr, &count), "cannot list a graph's nodes");
  std::vector<CUgraphNode> nodes(count);
  if (count == 0) return nodes;
  Require(LANEWAY_DRIVER(cuGraphGetNodes, graph, nodes.data(), &count), "cannot list its nodes");
  return nodes;
}

CUgraphNodeType TypeOf(CUgraphNode node) {
  CUgraphNodeType type{};
  Require(LANEWAY_DRIVER(cuGraphNodeGetType, node, &type), "cannot read a graph's node");
  return type;
}

std::vector<CUgraphNode> LastNodesOf(CUgraph graph) {
  std::vector<CUgraphNode> last = NodesOf(graph);
  for (CUgraphNode node : NodesOf(graph)) {
    for (CUgraphNode from : EdgesInto(node).from) std::erase(last, from);
  }
  return last;
}

CUgraphNode AddAfter(CUgraph graph, const std::vector<CUgraphNode>& before, SmallKernel kernel) {
  void* parameter = static_cast<void*>(&kernel.argument);
  CUDA_KERNEL_NODE_PARAMS launch{};
  launch.kern = kernel.kernel;
  launch.gridDimX = launch.gridDimY = launch.gridDimZ = 1;
  launch.blockDimX = launch.blockDimY = launch.blockDimZ = 1;
  launch.kernelParams = &parameter;
  Require(LANEWAY_DRIVER(cuCtxGetCurrent, &launch.ctx), "cannot find the CUDA context");
  CUgraphNode added = nullptr;
  Require(
      LANEWAY_DRIVER(cuGraphAddKernelNode, &added, graph, before.data(), before.size(), &launch),
      "cannot add a kernel to a graph");
  return added;
}

}  // namespace

std::vector<GraphNode> KernelsOf(CUgraph graph) {  // NOLINT(misc-no-recursion): graphs nest.
  std::vector<GraphNode> kernels;
  for (CUgraphNode node : NodesOf(graph)) {
    const CUgraphNodeType type = TypeOf(node);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) kernels.push_back({graph, node});
    if (type != CU_GRAPH_NODE_TYPE_GRAPH) continue;
    CUgraph child = nullptr;
    Require(LANEWAY_DRIVER(cuGraphChildGraphNodeGetGraph, node, &child), "cannot open a graph");
    std::ranges::copy(KernelsOf(child), std::back_inserter(kernels));
  }
  return kernels;
}

bool CanBeCopied(CUgraph graph) {
  constexpr int kConditional = 13;  // Older toolkits have no name for it.
  return std::ranges::none_of(NodesOf(graph), [](CUgraphNode node) {
    const CUgraphNodeType type = TypeOf(node);
    return type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
           static_cast<int>(type) == kConditional;
  });
}

void InsertBefore(const GraphNode& next, SmallKernel kernel) {
  const Edges edges = EdgesInto(next.node);
  CUgraphNode added = AddAfter(next.graph, edges.from, kernel);
  Require(ChangeEdge("cuGraphAddDependencies", added, next, 0), "cannot add an edge to a graph");
  // The old edges now order nothing, but a plain chain launches faster. Where CUDA refuses to take
  // them out, they may stay.
  for (std::size_t i = 0; i < edges.from.size(); ++i) {
    (void)ChangeEdge("cuGraphRemoveDependencies", edges.from[i], next, edges.data[i]);
  }
}

void Append(CUgraph graph, SmallKernel kernel) { AddAfter(graph, LastNodesOf(graph), kernel); }

}  // namespace laneway

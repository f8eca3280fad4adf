#include "gpu/handlers/onnx/host_copies.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "core/tensor/tensor.h"
#include "gpu/handlers/refuse.h"
#include "laneway/cuda.hpp"

namespace laneway::onnx {
namespace {

// Pinned at load, since pinning memory can stall other lanes.
constexpr std::size_t kHostCopiesBytes = std::size_t{4} << 20U;
constexpr std::size_t kHostCopyAlignment = 16;

cudaMemoryType MemoryTypeOf(const void* address) {
  cudaPointerAttributes attributes{};
  CheckCuda(cudaPointerGetAttributes(&attributes, address), "cannot examine a captured copy");
  return attributes.type;
}

}  // namespace

HostCopies::HostCopies() {
  void* memory = nullptr;
  CheckCuda(cudaHostAlloc(&memory, kHostCopiesBytes, cudaHostAllocPortable), "cannot pin memory");
  memory_.reset(static_cast<char*>(memory));
}

void HostCopies::Freeze(cudaGraph_t graph, std::span<const std::string_view> intact) {
  std::size_t count = 0;
  CheckCuda(cudaGraphGetNodes(graph, nullptr, &count), "cannot list a graph's nodes");
  if (count == 0) return;
  std::vector<cudaGraphNode_t> nodes(count);
  CheckCuda(cudaGraphGetNodes(graph, nodes.data(), &count), "cannot list a graph's nodes");
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    CheckCuda(cudaGraphNodeGetType(node, &type), "cannot read a graph's node");
    if (type == cudaGraphNodeTypeHost) Refuse("ONNX Runtime calls a host function in the graph");
    if (type == cudaGraphNodeTypeMemcpy) FreezeCopy(node, intact);
  }
}

void HostCopies::FreezeCopy(cudaGraphNode_t node, std::span<const std::string_view> intact) {
  cudaMemcpy3DParms copy{};
  CheckCuda(cudaGraphMemcpyNodeGetParams(node, &copy), "cannot examine a captured copy");
  // Memory that the graph itself allocates is not yet known as the device's.
  if (copy.kind == cudaMemcpyDeviceToDevice) return;
  if (MemoryTypeOf(copy.dstPtr.ptr) != cudaMemoryTypeDevice) Refuse("a node copies to the host");
  const cudaMemoryType source = MemoryTypeOf(copy.srcPtr.ptr);
  if (source == cudaMemoryTypeDevice) return;

  const std::string_view bytes(static_cast<const char*>(copy.srcPtr.ptr) + copy.srcPos.x,
                               copy.extent.width);
  const auto holds = [&](std::string_view whole) {
    return std::less_equal()(whole.begin(), bytes.begin()) &&
           std::less_equal()(bytes.end(), whole.end());
  };
  if (copy.extent.height > 1 || copy.extent.depth > 1 ||
      (source != cudaMemoryTypeHost && std::ranges::none_of(intact, holds))) {
    Refuse("a node copies from host memory that does not outlast the run");
  }
  CheckCuda(
      cudaGraphMemcpyNodeSetParams1D(node, static_cast<char*>(copy.dstPtr.ptr) + copy.dstPos.x,
                                     Keep(bytes), bytes.size(), cudaMemcpyHostToDevice),
      "cannot change a captured copy");
}

const char* HostCopies::Keep(std::string_view bytes) {
  if (const auto same = kept_.find(bytes); same != kept_.end()) return same->data();
  if (bytes.size() > kHostCopiesBytes - used_) {
    throw HandlerError(LANEWAY_TOO_LARGE, "the lane's graphs already hold 4 MiB of host constants");
  }
  char* place = memory_.get() + used_;
  std::ranges::copy(bytes, place);
  used_ += DivideUp(bytes.size(), kHostCopyAlignment) * kHostCopyAlignment;
  return kept_.emplace(place, bytes.size()).first->data();
}

}  // namespace laneway::onnx

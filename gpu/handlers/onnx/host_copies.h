// A captured copy from the host reads its source at every replay, and ONNX Runtime has by then
// reused that memory. In a capturable model such bytes follow from the shapes alone, as the sizes
// and addresses that Concat sends do, so the graph can be given a copy that lasts.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <set>
#include <span>
#include <string_view>

namespace laneway::onnx {

// It must outlive the graphs that it has changed.
class HostCopies {
 public:
  HostCopies();

  // Changes each copy from the host in `graph`. Its source must be pinned memory that is not yet
  // released, or lie in one of `intact`. Throws if the graph uses the host in any other way.
  void Freeze(cudaGraph_t graph, std::span<const std::string_view> intact);

 private:
  struct FreeHost {
    void operator()(char* memory) const { (void)cudaFreeHost(memory); }
  };

  void FreezeCopy(cudaGraphNode_t node, std::span<const std::string_view> intact);
  const char* Keep(std::string_view bytes);

  std::unique_ptr<char, FreeHost> memory_;
  std::size_t used_ = 0;
  std::set<std::string_view> kept_;
};

}  // namespace laneway::onnx

// The warm launches of the cuda device: a graph of kernels that do nothing.
#pragma once

#include "gpu/launch_gates/driver.h"
#include "gpu/worker/cuda/handles.h"
#include "gpu/worker/warm_launches.h"

namespace laneway {

// It ignores errors. After a fault in any lane every call fails, and that lane reports it.
class EmptyGraph final : public WarmLaunches {
 public:
  EmptyGraph(OwnedGraphExec graph, cudaStream_t stream)
      : graph_(std::move(graph)), stream_(stream) {}

 private:
  void Launch() override {
    (void)cudaGraphLaunch(graph_.get(), stream_);
    (void)cudaGetLastError();
  }
  bool HasEnded() override {
    const gates::BesideCaptures beside;
    const bool ended = cudaStreamQuery(stream_) != cudaErrorNotReady;
    (void)cudaGetLastError();
    return ended;
  }

  OwnedGraphExec graph_;
  cudaStream_t stream_;
};

}  // namespace laneway

// A GPU, and the memory that the test kernels report in.
#pragma once

#include <set>

#include "gpu/worker/cuda/handles.h"
#include "laneway/lanes.h"
#include "tests/gpu/lanes/kernels.h"
#include "tests/support.h"

namespace laneway::test {

inline void Cuda(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

class LanesOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = WhyNoCuda()) GTEST_SKIP() << *reason;
    ASSERT_THAT(Acquire(memory_, "progress",
                        [](void** made) { return cudaMalloc(made, sizeof(Progress)); }),
                IsOk());
    // Loading a kernel waits for those that run.
    Cuda(LaunchHeavy(progress(), 1, 1, 0, nullptr));
    Cuda(LaunchCheap(progress(), nullptr));
  }

  static Lanes Divide(Isolation isolation, std::optional<Share> bulk = {},
                      std::optional<Share> fast = {}) {
    return Lanes({.lanes = {{"fast", fast}, {"bulk", bulk}}, .isolation = isolation});
  }

  [[nodiscard]] Progress* progress() const { return static_cast<Progress*>(memory_.get()); }

  void Reset() const {
    Cuda(cudaDeviceSynchronize());
    Cuda(cudaMemset(progress(), 0, sizeof(Progress)));
    Cuda(cudaDeviceSynchronize());
  }

  Progress Read(cudaStream_t stream) const {
    Progress copy{};
    Cuda(cudaMemcpyAsync(&copy, progress(), sizeof copy, cudaMemcpyDeviceToHost, stream));
    Cuda(cudaStreamSynchronize(stream));
    return copy;
  }

  // Runs far more blocks than the device holds.
  std::set<int> SmsUsedBy(Lane& lane, bool as_graph = false) const {
    constexpr int kTiles = 4000;
    Reset();
    cudaStream_t stream = lane.stream();
    if (as_graph) Cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    Cuda(LaunchHeavy(progress(), kTiles, 2000, lane.grid_limit(), stream));
    OwnedGraphExec executable;
    if (as_graph) {
      cudaGraph_t captured = nullptr;
      cudaGraphExec_t made = nullptr;
      Cuda(cudaStreamEndCapture(stream, &captured));
      Cuda(cudaGraphInstantiateWithFlags(&made, OwnedGraph(captured).get(), 0));
      executable.reset(made);
      Cuda(cudaGraphLaunch(made, stream));
    }
    const Progress seen = Read(stream);
    EXPECT_EQ(seen.heavy_finished, kTiles);
    std::set<int> sms;
    for (int sm = 0; std::cmp_less(sm, std::size(seen.used_sms)); ++sm) {
      if (seen.used_sms[sm] != 0) sms.insert(sm);
    }
    return sms;
  }

  // How many heavy tiles had finished when a cheap kernel, launched among them, got to run.
  unsigned HeavyTilesWaitedFor(Isolation isolation) const {
    Lanes lanes = Divide(isolation);
    Lanes observer = Divide(Isolation::kStreams);
    cudaStream_t cheap = lanes["fast"].stream();
    cudaStream_t heavy = lanes["bulk"].stream();
    cudaStream_t watch = observer["fast"].stream();
    Cuda(LaunchHeavy(progress(), 1, 1, 0, heavy));
    Cuda(LaunchCheap(progress(), cheap));
    Reset();
    Cuda(LaunchHeavy(progress(), 4 * lanes.device_sms(), 10'000'000, lanes["bulk"].grid_limit(),
                     heavy));
    while (std::cmp_less(Read(watch).heavy_started, lanes["bulk"].sms())) continue;
    Cuda(LaunchCheap(progress(), cheap));
    return Read(cheap).finished_when_cheap_ran;
  }

 private:
  OwnedDeviceMemory memory_;
};

class FencesOnGpu : public LanesOnGpu {
 protected:
  void SetUp() override {
    LanesOnGpu::SetUp();
    if (IsSkipped()) return;
    const Lanes lanes = Divide(Isolation::kAuto);
    if (lanes.isolation() != Isolation::kFence) GTEST_SKIP() << lanes.notes().at(0);
  }
};

}  // namespace laneway::test

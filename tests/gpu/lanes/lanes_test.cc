#include "laneway/lanes.h"

#include <set>
#include <thread>

#include "gpu/worker/cuda/handles.h"
#include "tests/gpu/lanes/kernels.h"
#include "tests/support.h"

namespace laneway::test {
namespace {

void Cuda(cudaError_t result) {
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

TEST_F(FencesOnGpu, AFencedLaneStaysOnItsSms) {
  for (const double percent : {30, 50, 70, 94}) {
    Lanes lanes = Divide(Isolation::kFence, Share::Percent(percent));
    Lane& bulk = lanes["bulk"];
    EXPECT_LE(bulk.sms(), lanes.device_sms() * percent / 100);
    const std::set<int> sms = SmsUsedBy(bulk);
    EXPECT_EQ(sms.size(), bulk.sms());
    EXPECT_EQ(SmsUsedBy(bulk, true), sms);
    std::jthread([&] { EXPECT_EQ(SmsUsedBy(bulk), sms); }).join();
    EXPECT_EQ(SmsUsedBy(lanes["fast"]).size(), lanes.device_sms());
  }
}

TEST_F(FencesOnGpu, LanesThatFitSideBySideShareNoSm) {
  Lanes lanes = Divide(Isolation::kFence, Share::Percent(60), Share::Percent(25));
  std::set<int> both = SmsUsedBy(lanes["fast"]);
  both.merge(SmsUsedBy(lanes["bulk"]));
  EXPECT_EQ(both.size(), lanes["fast"].sms() + lanes["bulk"].sms());
}

TEST_F(FencesOnGpu, ALaneKeptApartSharesNoSm) {
  Lanes lanes({.lanes = {{.name = "fast", .apart = true}, {"bulk"}}});
  std::set<int> both = SmsUsedBy(lanes["fast"]);
  both.merge(SmsUsedBy(lanes["bulk"]));
  EXPECT_EQ(both.size(), lanes["fast"].sms() + lanes["bulk"].sms());
}

TEST_F(FencesOnGpu, ACheapKernelWaitsForNoHeavyBlock) {
  EXPECT_EQ(HeavyTilesWaitedFor(Isolation::kFence), 0);
}

TEST_F(FencesOnGpu, AShareBelowTheSmallestFenceIsRefusedOrClamped) {
  EXPECT_THAT([] { Divide(Isolation::kFence, Share::Sms(1)); },
              testing::ThrowsMessage<LanesError>(testing::HasSubstr("smallest fence")));
  const Lanes lanes = Divide(Isolation::kAuto, Share::Sms(1));
  EXPECT_EQ(lanes.isolation(), Isolation::kClamp);
  EXPECT_THAT(lanes.notes().at(0), testing::HasSubstr("smallest fence"));
}

TEST_F(LanesOnGpu, AClampedKernelTakesOneSmForEachBlock) {
  Lanes lanes = Divide(Isolation::kClamp, Share::Sms(5));
  EXPECT_EQ(SmsUsedBy(lanes["bulk"]).size(), 5);
  EXPECT_EQ(HeavyTilesWaitedFor(Isolation::kClamp), 0);
}

TEST_F(LanesOnGpu, PriorityOvertakesWaitingBlocksAndEvictsNone) {
  const unsigned all = 4 * Divide(Isolation::kNone).device_sms();
  EXPECT_EQ(HeavyTilesWaitedFor(Isolation::kNone), all);
  EXPECT_THAT(HeavyTilesWaitedFor(Isolation::kPriority),
              testing::AllOf(testing::Gt(0), testing::Le(all / 2)));
}

TEST_F(LanesOnGpu, SaysWhenAShareIsImpossibleOrHasNoEffect) {
  EXPECT_THAT([] { Divide(Isolation::kClamp, Share::Sms(100'000)); },
              testing::ThrowsMessage<LanesError>(testing::HasSubstr("more than this device's")));
  EXPECT_THAT(Divide(Isolation::kPriority, Share::Percent(50)).notes(),
              testing::ElementsAre(testing::HasSubstr("only clamp and fence")));
}

}  // namespace
}  // namespace laneway::test

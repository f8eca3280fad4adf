#include <chrono>

#include "gpu/lanes/gate_spacing.h"
#include "gpu/lanes/graph_edit.h"
#include "tests/gpu/lanes/fixture.h"

namespace laneway::test {
namespace {

using std::chrono::microseconds;

std::string GatesAmong(std::initializer_list<int> kernel_microseconds) {
  std::vector<std::chrono::nanoseconds> times;
  for (const int time : kernel_microseconds) times.emplace_back(microseconds(time));
  std::string marks;
  for (const bool gated : SpaceGates(times)) marks += gated ? '|' : '.';
  return marks;
}

TEST(SpaceGates, GatesLongKernelsAndLetsShortOnesShare) {
  EXPECT_EQ(GatesAmong({}), "");
  EXPECT_EQ(GatesAmong({3, 3, 3, 3}), "....");
  EXPECT_EQ(GatesAmong({20, 20, 20, 20, 20}), "..|.|");
  EXPECT_EQ(GatesAmong({800, 800, 5, 800, 90, 90, 90}), ".||.|.|");
}

TEST(PauseRule, LeavesAClosedGateItsShareOfTheTime) {
  constexpr unsigned long long kStep = 2'000;
  constexpr unsigned long long kKernel = 300'000;
  for (const float least_open : {0.01F, 0.1F, 0.5F, 0.9F}) {
    unsigned long long now = 0;
    unsigned long long repaid_at = 0;
    unsigned long long running = 0;
    for (; running < 1000 * kKernel; running += kKernel, now += kKernel) {
      const unsigned long long began = now;
      repaid_at = std::max(repaid_at, now);
      for (; MayPause(now, began, repaid_at, least_open); now += kStep) {
        repaid_at += TimeToRepay(kStep, least_open);
      }
      ASSERT_LE(now - began, kLongestPauseNs);
    }
    const double share = static_cast<double>(running) / static_cast<double>(now - kLongestPauseNs);
    EXPECT_GE(share, 0.999 * least_open);
    EXPECT_LE(share, std::max(1.05 * least_open, 0.03));  // The longest pause allows no less.
  }
}

class GatesOnGpu : public LanesOnGpu {
 protected:
  static unsigned long long Paused(Lane& lane) {
    Gate gate{};
    Cuda(cudaMemcpyAsync(&gate, lane.gate(), sizeof gate, cudaMemcpyDeviceToHost, lane.stream()));
    Cuda(cudaStreamSynchronize(lane.stream()));
    return gate.paused;
  }

  OwnedGraph CaptureKernels(Lane& lane, int count, bool allocating = false) const {
    cudaStream_t stream = lane.stream();
    void* memory = nullptr;
    Cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    if (allocating) Cuda(cudaMallocAsync(&memory, 256, stream));
    for (int i = 0; i < count; ++i) Cuda(LaunchHeavy(progress(), 500, 20'000, 0, stream));
    if (allocating) Cuda(cudaFreeAsync(memory, stream));
    cudaGraph_t graph = nullptr;
    Cuda(cudaStreamEndCapture(stream, &graph));
    return OwnedGraph(graph);
  }

  Progress Replay(const OwnedGraph& graph, Lane& lane) const {
    cudaGraphExec_t made = nullptr;
    Cuda(cudaGraphInstantiateWithFlags(&made, graph.get(), 0));
    const OwnedGraphExec executable(made);
    Reset();
    Cuda(cudaGraphLaunch(made, lane.stream()));
    return Read(lane.stream());
  }
};

TEST_F(GatesOnGpu, AGateHoldsDuringAClaimOnly) {
  Lanes lanes = Divide(Isolation::kGate);
  Lane& bulk = lanes["bulk"];
  bulk.Yield(bulk.stream());
  EXPECT_EQ(Paused(bulk), 0);
  unsigned long long paused = 0;
  {
    const Lane::Claim claim(lanes["fast"], lanes["fast"].stream());
    bulk.Yield(bulk.stream());
    paused = Paused(bulk);  // It returns, although the claim outlasts it.
    EXPECT_GT(paused, 0);
  }
  Cuda(cudaStreamSynchronize(lanes["fast"].stream()));
  bulk.Yield(bulk.stream());
  EXPECT_EQ(Paused(bulk), paused);
}

TEST_F(GatesOnGpu, ALostClaimLeavesALaneItsMinProgress) {
  Lanes lanes(
      {.lanes = {{"fast"}, {.name = "bulk", .min_progress = 50}}, .isolation = Isolation::kGate});
  Lane& bulk = lanes["bulk"];
  const Lane::Claim claim(lanes["fast"], lanes["fast"].stream());
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 300; ++i) {
    bulk.Yield(bulk.stream());
    Cuda(LaunchHeavy(progress(), 500, 20'000, 0, bulk.stream()));
  }
  const std::chrono::nanoseconds paused(Paused(bulk));
  const auto advance = std::chrono::nanoseconds(kLongestPauseNs);
  EXPECT_GT(paused, advance);
  EXPECT_LE(paused, advance + ((std::chrono::steady_clock::now() - start) / 2));
}

TEST_F(GatesOnGpu, AGatedGraphPausesAndKeepsItsFence) {
  Lanes lanes = Divide(Isolation::kFenceGate, Share::Percent(50));
  Lane& bulk = lanes["bulk"];
  for (const bool allocating : {false, true}) {
    const OwnedGraph graph = CaptureKernels(bulk, 4, allocating);
    const auto times = bulk.TimeKernels(graph.get(), bulk.stream());
    EXPECT_EQ(times.size(), allocating ? 0 : 4);
    EXPECT_EQ(bulk.AddGates(graph.get(), times), allocating ? 4 : 3);
    const unsigned long long before = Paused(bulk);
    const Lane::Claim claim(lanes["fast"], lanes["fast"].stream());
    const Progress done = Replay(graph, bulk);
    EXPECT_EQ(done.heavy_finished, 4 * 500);
    EXPECT_LE(std::ranges::count(done.used_sms, 1U), bulk.sms());
    EXPECT_GT(Paused(bulk), before);
  }
}

TEST_F(GatesOnGpu, TilesPauseOnlyWhereSmsAreKeptFree) {
  EXPECT_EQ(Divide(Isolation::kGate)["bulk"].tile_gate(), nullptr);
  for (const Isolation mode : {Isolation::kClampGate, Isolation::kFenceGate}) {
    Lanes lanes = Divide(mode);
    Lane& bulk = lanes["bulk"];
    Reset();
    const Lane::Claim claim(lanes["fast"], lanes["fast"].stream());
    Cuda(LaunchHeavy(progress(), 1000, 50'000, bulk.grid_limit(), bulk.stream(), bulk.tile_gate()));
    EXPECT_EQ(Read(bulk.stream()).heavy_finished, 1000);
    EXPECT_GT(Paused(bulk), 0);
  }
}

TEST_F(GatesOnGpu, AModeWithoutGatesIgnoresThem) {
  Lanes lanes = Divide(Isolation::kPriority);
  const Lane::Claim claim(lanes["fast"], lanes["fast"].stream());
  const OwnedGraph graph = CaptureKernels(lanes["bulk"], 2);
  EXPECT_EQ(lanes["bulk"].AddGates(graph.get()), 0);
  EXPECT_EQ(KernelsOf(graph.get()).size(), 2);
}

}  // namespace
}  // namespace laneway::test

// The parts of the launch gates that need no GPU.
#include <gtest/gtest.h>

#include <random>

#include "core/ipc/gate_signal.h"
#include "gpu/launch_gates/pause_budget.h"
#include "gpu/launch_gates/product_cuts.h"
#include "gpu/launch_gates/spacing.h"
#include "gpu/worker/cut_trial.h"

namespace laneway::gates {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

TEST(GatePage, ALaneIsOpenExactlyWhileThoseBeforeItAreIdle) {
  for (std::size_t busy = 0; busy < 32; ++busy) {
    const std::uint32_t word = GatePage::kAllIdle & ~GatePage::IdleBit(busy);
    for (std::size_t lane = 0; lane < GatePage::kLanes; ++lane) {
      EXPECT_EQ(word >= GatePage::OpenFrom(lane), lane <= busy) << busy << ' ' << lane;
      EXPECT_GE(word | GatePage::kHeldOpen, GatePage::OpenFrom(lane));
    }
  }
}

TEST(GateSignal, TheSharedWorkersPageClosesOnlyForWorkElsewhere) {
  GateSignal gates = GateSignal::Create().value();
  const auto program = std::make_shared<GatePage>();
  const auto worker = std::make_shared<GatePage>();
  program->word = worker->word = GatePage::kAllIdle;
  gates.SetPages({{program, false}, {worker, true}});
  const auto closed_by = [&](LaneWork work) {
    gates.SetWork(0, 2, work);
    return std::array{gates.claims(1) != 0, program->word < GatePage::OpenFrom(1),
                      worker->word < GatePage::OpenFrom(1)};
  };
  EXPECT_EQ(closed_by({.in_shared_worker = true}), (std::array{true, true, false}));
  EXPECT_EQ(closed_by({.elsewhere = true}), (std::array{false, true, true}));
  EXPECT_EQ(closed_by({}), (std::array{false, false, false}));
}

TEST(PauseBudget, ALaneThatNeverEmptiesLeavesMinProgressAndNoLongWait) {
  for (const double min_progress : {0.05, 0.1, 0.3}) {
    PauseBudget budget;
    int paused = 0;
    int on_end = 0;
    for (int tick = 0; tick < 100'000; ++tick) {
      const bool waits = budget.Advance(microseconds(100), /*claimed=*/true, min_progress);
      paused += waits ? 1 : 0;
      on_end = waits ? on_end + 1 : 0;
      ASSERT_LE(on_end, 100);
    }
    // An open gate gives it a little under half of the GPU.
    const double progress = (1 - (paused / 1e5)) / 2;
    EXPECT_GT(progress, min_progress);
    EXPECT_LT(progress, 1.25 * min_progress);
  }
}

TEST(PauseBudget, TrafficThatLeavesMinProgressNeverUsesItUp) {
  PauseBudget budget;
  for (int tick = 0; tick < 10'000; ++tick) {
    budget.Advance(milliseconds(1), /*claimed=*/tick % 10 < 3, 0.6);
    ASSERT_FALSE(budget.held_open());
  }
}

TEST(LaunchSpacing, ShortKernelsShareAGateAndLongOnesDoNot) {
  const auto gates_in_120 = [](microseconds time) {
    LaunchSpacing spacing;
    spacing.GateBefore(time, /*anyway=*/true);
    int gates = 0;
    for (int i = 0; i < 120; ++i) gates += spacing.GateBefore(time, /*anyway=*/false) ? 1 : 0;
    return gates;
  };
  EXPECT_EQ(gates_in_120(microseconds(1)), 10);
  EXPECT_EQ(gates_in_120(microseconds(30)), 30);
  EXPECT_EQ(gates_in_120(LaunchSpacing::kUnknown), 120);
}

TEST(ProductCuts, PiecesFillTheirWaves) {
  EXPECT_EQ(PieceOf({4096, 8192, 4096}, 1, 132, {}), (ProductSize{4096, 8192, 4096}));
  EXPECT_EQ(PieceOf({4096, 8192, 4096}, 4, 132, {}), (ProductSize{4096, 2048, 4096}));
  EXPECT_EQ(PieceOf({4096, 8192, 4096}, 11, 132, {}), (ProductSize{4096, 1024, 4096}));
  EXPECT_EQ(PieceOf({1024, 1024, 64, 64}, 8, 132, {}).batch, 8);
}

TEST(ProductCuts, AWaveThatIsTooLongHasItsSumsCutOrElseIsHalved) {
  EXPECT_EQ(PieceOf({1024, 4096, 65536}, 8, 132, {.k = true}), (ProductSize{1024, 4096, 8192}));
  EXPECT_EQ(PieceOf({1024, 4096, 65536}, 8, 132, {}), (ProductSize{1024, 2048, 65536}));
  EXPECT_EQ(PieceOf({4096, 8192, 16384}, 15, 132, {}), (ProductSize{4096, 512, 16384}));
  // Halves of this one would leave most SMs idle, and take as long as the whole.
  EXPECT_EQ(PieceOf({512, 1024, 65536}, 8, 132, {}), (ProductSize{512, 1024, 65536}));
}

TEST(ProductCuts, EveryPieceIsAlignedAndCutOnlyWhereAllowed) {
  std::mt19937 random(1);
  const auto size = [&](int bits) {
    return 1 + static_cast<std::int64_t>(random() % (2U << (random() % bits)));
  };
  for (int trial = 0; trial < 20'000; ++trial) {
    const ProductSize whole{size(17), size(17), size(17), trial % 2 == 0 ? 1 : size(8)};
    const CutAxes axes{.m = trial % 3 != 0, .k = trial % 5 == 0};
    const ProductSize piece = PieceOf(whole, size(7), size(8), axes);
    for (const auto axis : {&ProductSize::m, &ProductSize::n, &ProductSize::k}) {
      ASSERT_TRUE(piece.*axis == whole.*axis ||
                  (piece.*axis > 0 && piece.*axis < whole.*axis && piece.*axis % 256 == 0));
    }
    ASSERT_TRUE(piece.batch >= 1 && piece.batch <= whole.batch);
    ASSERT_TRUE((axes.m || piece.m == whole.m) && (axes.k || piece.k == whole.k));
  }
}

// How many of 100 batches run eagerly, where the graph takes 10 ms.
int EagerBatches(microseconds stretch, DeviceTimes eager) {
  CutTrial trial;
  trial.RecordGraph({.longest_stretch = stretch});
  int count = 0;
  for (; count < 100 && trial.Wanted(microseconds(150), milliseconds(10)); ++count) {
    trial.RecordEager(eager);
  }
  return count;
}

TEST(CutTrial, AGraphIsPassedOverOnlyWhileCutsShortenItCheaply) {
  const DeviceTimes cut{.compute = milliseconds(20), .paused = milliseconds(9), .cut_operators = 5};
  EXPECT_EQ(EagerBatches(microseconds(1500), cut), 100);
  EXPECT_EQ(EagerBatches(microseconds(200), cut), 0);
  EXPECT_EQ(EagerBatches(microseconds(1500), {.compute = milliseconds(10)}), 10);
  EXPECT_EQ(EagerBatches(microseconds(1500), {.compute = milliseconds(30), .cut_operators = 5}),
            10);
}

}  // namespace
}  // namespace laneway::gates

#include <numeric>
#include <set>
#include <thread>

#include "core/base/process.h"
#include "tests/gpu/harness.h"
#include "tests/support.h"

namespace laneway::test {
namespace {

class CudaLaneOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = WhyNoGpu()) GTEST_SKIP() << *reason;
  }

  static std::unique_ptr<Harness> LoadProbe(const std::string& mode,
                                            const std::string& library = "libprobe.so",
                                            std::optional<Share> share = Share::Percent(50)) {
    return Must(Harness::Load({.device = DeviceKind::kCuda,
                               .model = {.name = "probe",
                                         .handler = ExecutablePath().parent_path() / library,
                                         .options = {{"mode", mode}},
                                         .max_batch = 3000},
                               .isolation = Isolation::kAuto,
                               .share = share}));
  }

  static HostTensor Ramp(std::int64_t rows, int first) {
    std::vector<int> values(static_cast<std::size_t>(rows));
    std::iota(values.begin(), values.end(), first);
    return HostTensor::Of<int>({rows}, values);
  }

  // Sizes within a bucket, beyond the last, and beyond what the staging kernels copy.
  static void ExpectRightAndConfined(Harness& probe) {
    for (const std::int64_t rows : {1, 0, 3, 2999, 2, 3001, 200'000, 400'000, 5}) {
      const std::vector<HostTensor> outputs = Must(probe.Run({Ramp(rows, 7)}));
      EXPECT_EQ(outputs[0].shape, Shape{rows});
      EXPECT_TRUE(outputs[0].data == Ramp(rows, 8).data) << rows << " rows";
      const std::vector<int> sms = outputs[1].Values<int>();
      EXPECT_LE(std::set(sms.begin(), sms.end()).size(), probe.lane().sms) << rows << " rows";
      EXPECT_GT(probe.compute_time(), Duration::zero());
    }
  }
};

TEST_F(CudaLaneOnGpu, ReplaysPaddedGraphsWithinItsFence) {
  for (const char* library : {"libprobe.so", "libcapturing_probe.so"}) {
    const auto probe = LoadProbe("graph", library);
    EXPECT_EQ(probe->model().graphs, (2 * 13) + 3) << probe->model().eager_reason;
    ExpectRightAndConfined(*probe);
  }
}

TEST_F(CudaLaneOnGpu, RunsEagerlyAndSaysWhy) {
  for (const auto& [mode, reason] :
       {std::pair("eager", "does not declare"), std::pair("synchronises", "capture failed")}) {
    const auto probe = LoadProbe(mode);
    EXPECT_EQ(probe->model().graphs, 0);
    EXPECT_THAT(probe->model().eager_reason, testing::HasSubstr(reason));
    ExpectRightAndConfined(*probe);
  }
}

TEST_F(CudaLaneOnGpu, WhatAHandlerLeavesUnwrittenIsZeros) {
  const auto probe = LoadProbe("graph");
  for (const std::size_t rows : {3, 400'000}) {
    const auto all = [&](int value) {
      return HostTensor::Of<int>({static_cast<std::int64_t>(rows)}, std::vector(rows, value));
    };
    for (std::uint32_t slot = 0; slot < kSlotsPerContext; ++slot) Must(probe->Run({all(7)}));
    EXPECT_TRUE(Must(probe->Run({all(-14)}))[0].data == all(0).data) << rows << " rows";
  }
}

TEST_F(CudaLaneOnGpu, PausesOnlyABatchWhoseGateIsArmedAndClaimed) {
  for (const char* mode : {"graph", "eager"}) {
    const auto probe = LoadProbe(mode);
    for (const auto& [least_open, claimed] : {std::pair(0.1F, true), {1.0F, true}, {0.1F, false}}) {
      probe->Use(1, {.least_open = least_open}, claimed);
      EXPECT_EQ(Must(probe->Run({Ramp(5, 0)}))[0].data, Ramp(5, 1).data);
      EXPECT_EQ(probe->paused_time() > Duration::zero(), claimed && least_open < 1) << mode;
    }
  }
}

TEST_F(CudaLaneOnGpu, AutoPreparesTheWholeDeviceAndAPlaceApart) {
  const auto probe = LoadProbe("graph", "libprobe.so", std::nullopt);
  if (probe->lane().grid_limit != 0) GTEST_SKIP() << "this driver cannot fence";
  for (const std::int64_t rows : {2999, 200'000}) {
    const auto sms_used = [&](std::size_t lane, Placement placement) {
      probe->Use(lane, {placement}, false);
      const std::vector<HostTensor> outputs = Must(probe->Run({Ramp(rows, 7)}));
      EXPECT_TRUE(outputs[0].data == Ramp(rows, 8).data);
      const std::vector<int> sms = outputs[1].Values<int>();
      return std::set(sms.begin(), sms.end());
    };
    const std::set<int> fenced = sms_used(1, Placement::kUsual);
    EXPECT_GT(sms_used(1, Placement::kOther).size(), probe->lane().sms);
    for (const int sm : sms_used(0, Placement::kOther)) EXPECT_FALSE(fenced.contains(sm));
  }
}

TEST_F(CudaLaneOnGpu, AutoPreparesAClampForAModelThatObeysOne) {
  const auto probe = LoadProbe("overlaps", "libprobe.so", std::nullopt);
  if (probe->lane().grid_limit != 0) GTEST_SKIP() << "this driver cannot fence";
  probe->Use(1, {Placement::kClamp}, false);
  const std::vector<HostTensor> outputs = Must(probe->Run({Ramp(2999, 7)}));
  EXPECT_TRUE(outputs[0].data == Ramp(2999, 8).data);
  const std::vector<int> sms = outputs[1].Values<int>();
  EXPECT_LE(std::set(sms.begin(), sms.end()).size(), probe->lane().clamp_sms);
}

TEST_F(CudaLaneOnGpu, ABatchOvertakesOnlyInTheFirstLaneAndIfItsModelAllows) {
  for (const std::string mode : {"overlaps", "graph"}) {
    const auto probe = LoadProbe(mode);
    for (const std::size_t lane : {0, 1}) {
      probe->Use(lane, {}, false);
      const std::vector<HostTensor> ended = Must(probe->RunTogether(Ramp(1, -15), Ramp(1, 7)));
      const std::size_t slow = mode == "overlaps" && lane == 0 ? 1 : 0;
      EXPECT_EQ(ended[slow].Values<int>(), std::vector{-14}) << mode << " in lane " << lane;
      EXPECT_EQ(ended[1 - slow].Values<int>(), std::vector{8}) << mode << " in lane " << lane;
    }
  }
}

TEST_F(CudaLaneOnGpu, TheFirstLaneRunsWhileALaterOneWaitsToLoadAKernelOrFreeMemory) {
  const auto stalling = Must(Harness::Load(
      {.device = DeviceKind::kCuda,
       .model = {.name = "stalling", .handler = ExecutablePath().parent_path() / "libstalling.so"},
       .isolation = Isolation::kAuto}));
  for (const int rows : {2, 3, 4}) {
    stalling->Use(1, {}, false);
    ASSERT_TRUE(stalling->Begin({Ramp(rows, rows)}).ok());
    std::this_thread::sleep_for(std::chrono::milliseconds(200));  // It reaches its call.
    stalling->Use(0, {}, false);
    Must(stalling->Run({Ramp(1, rows)}));
    stalling->Use(1, {}, false);
    EXPECT_EQ(Must(stalling->AwaitNext())[0].Values<int>().front(), 1) << rows << " rows";
  }
}

TEST_F(CudaLaneOnGpu, AKernelSetsTheSizeOfItsOutput) {
  const auto probe = LoadProbe("positives");
  EXPECT_EQ(Must(probe->Run({Ramp(9, -5)}))[0].Values<int>(), (std::vector{1, 2, 3}));
  EXPECT_EQ(Must(probe->Run({Ramp(2, -5)}))[0].shape, Shape{0});
}

TEST_F(CudaLaneOnGpu, AFailedLaunchFailsItsMessageAlone) {
  const auto probe = LoadProbe("bad_launch");
  EXPECT_THAT(probe->Run({Ramp(3, 0)}), FailsWith(absl::StatusCode::kInternal, "probe: invalid"));
  EXPECT_EQ(Must(probe->Run({Ramp(2, 0)}))[0].data, Ramp(2, 1).data);
}

}  // namespace
}  // namespace laneway::test

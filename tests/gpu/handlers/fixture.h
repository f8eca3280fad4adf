// Runs a handler's tests on each device, and on the GPU in each mode that changes its launches.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/gpu/harness.h"
#include "tests/support.h"

namespace laneway::test {

inline constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
inline constexpr auto kTooLarge = absl::StatusCode::kResourceExhausted;

// For what does not depend on the device.
inline absl::StatusOr<std::unique_ptr<Harness>> LoadOnCpu(const ModelSpec& model) {
  return Harness::Load({.model = model});
}

class HandlerTest : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override {
    if (!on_gpu()) return;
    if (const auto why = WhyNoGpu()) GTEST_SKIP() << *why;
  }

  static bool on_gpu() { return GetParam() == DeviceKind::kCuda; }

  static std::unique_ptr<Harness> Load(const ModelSpec& model) {
    return Must(Harness::Load({.device = GetParam(), .model = model}));
  }

  // The clamp is so tight that even a small test gives each block several tiles. `auto` is a fence
  // wherever the driver has them.
  template <typename Check>
  static void InEachMode(const ModelSpec& model, const Check& check) {
    std::vector<Harness::Options> modes = {{GetParam(), model, Isolation::kStreams},
                                           {GetParam(), model, Isolation::kClamp, Share::Sms(3)}};
    if (on_gpu()) modes.push_back({GetParam(), model, Isolation::kAuto});
    for (const Harness::Options& mode : modes) {
      SCOPED_TRACE(IsolationName(mode.isolation));
      check(*Must(Harness::Load(mode)));
    }
  }
};

inline auto BothDevices() { return testing::Values(DeviceKind::kCpu, DeviceKind::kCuda); }

inline std::string DeviceName(const testing::TestParamInfo<DeviceKind>& info) {
  return info.param == DeviceKind::kCpu ? "cpu" : "cuda";
}

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return HostTensor::Of({std::ssize(values)}, values).data;
}

}  // namespace laneway::test

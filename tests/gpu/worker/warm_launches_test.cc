#include "gpu/worker/warm_launches.h"

#include <gtest/gtest.h>

namespace laneway {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

class TimedDevice final : public WarmLaunches {
 public:
  // Counts the launches in some seconds, with a message after each `gap`.
  int Run(int seconds, Duration gap) {
    launches_ = 0;
    for (const TimePoint end = now_ + std::chrono::seconds(seconds); now_ < end;) {
      if (now_ - traffic_.last_traffic() >= gap) traffic_.NoteArrival(now_);
      Step(traffic_, now_);
      now_ += between_steps;
    }
    return launches_;
  }

  Duration between_steps = microseconds(5);
  Duration on_host = microseconds(5);
  Duration on_device = microseconds(15);

 private:
  void Launch() override {
    EXPECT_TRUE(HasEnded());
    ++launches_;
    now_ += on_host;
    ends_ = now_ + on_device;
  }
  bool HasEnded() override { return now_ >= ends_; }

  Linger traffic_;
  TimePoint now_ = TimePoint() + std::chrono::hours(1);
  TimePoint ends_;
  int launches_ = 0;
};

TEST(WarmLaunches, FillOnlyTheGapsOfLightTraffic) {
  TimedDevice device;
  EXPECT_EQ(device.Run(1, milliseconds(1)), 0);
  device.Run(1, milliseconds(100));
  EXPECT_NEAR(device.Run(1, milliseconds(100)), 480, 20);
  device.Run(1, Duration::max());
  EXPECT_EQ(device.Run(1, Duration::max()), 0);
}

TEST(WarmLaunches, LeaveTheGpuToAnotherProcessAndReturnOnceItHasGone) {
  for (const int turn_us : {130, 2000}) {
    TimedDevice device;
    device.on_device = microseconds(turn_us);
    EXPECT_LT(device.Run(10, milliseconds(100)) * device.on_device, milliseconds(20));
    device.on_device = microseconds(15);
    device.Run(2, milliseconds(100));
    EXPECT_GT(device.Run(1, milliseconds(100)), 450);
  }
}

TEST(WarmLaunches, DoNotTakeASlowHostForABusyGpu) {
  TimedDevice device;
  device.on_host = microseconds(100);
  EXPECT_GT(device.Run(2, milliseconds(100)), 800);
}

TEST(WarmLaunches, DoNotTakeABatchThatCameMeanwhileForABusyGpu) {
  TimedDevice device;
  device.between_steps = milliseconds(1);
  EXPECT_GT(device.Run(2, milliseconds(100)), 500);
}

}  // namespace
}  // namespace laneway

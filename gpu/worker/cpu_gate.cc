#include "gpu/worker/cpu_gate.h"

#include <algorithm>
#include <thread>

#include "laneway/gate.h"

namespace laneway {
namespace {

unsigned long long HostNanoseconds() {
  return static_cast<unsigned long long>(Duration(Clock::now().time_since_epoch()).count());
}

}  // namespace

void CpuGate::Arm(float least_open) {
  least_open_ = least_open;
  paused_ = {};
}

void CpuGate::Wait() {
  if (least_open_ >= 1 || claims_ == 0) return;
  const unsigned long long began = HostNanoseconds();
  const std::lock_guard lock(mutex_);
  unsigned long long now = HostNanoseconds();
  repaid_at_ = std::max(repaid_at_, now);
  while (claims_ != 0 && MayPause(now, began, repaid_at_, least_open_)) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    const unsigned long long pause = HostNanoseconds() - now;
    now += pause;
    paused_ += Duration(pause);
    repaid_at_ += TimeToRepay(pause, least_open_);
  }
}

}  // namespace laneway

// Chooses which of one thread's launches get a gate. Arithmetic only: it needs no GPU.
#pragma once

#include <chrono>

namespace laneway::gates {

// A gate costs some 3 µs, so short kernels share one, and a long one shares with a few before it.
class LaunchSpacing {
 public:
  // What a kernel is taken to last until it has been timed.
  static constexpr std::chrono::microseconds kUnknown{150};

  // `anyway` asks for a gate whatever the times.
  bool GateBefore(std::chrono::nanoseconds time, bool anyway) {
    const bool gate = anyway || ++launches_ >= kMaxLaunches ||
                      (since_ >= kSpacing / 4 && since_ + time > kSpacing);
    if (gate) *this = {};
    since_ += time;
    return gate;
  }

 private:
  static constexpr std::chrono::microseconds kSpacing{120};
  // One kernel's time can differ from launch to launch, so its estimate may be far too low.
  static constexpr int kMaxLaunches = 12;

  std::chrono::nanoseconds since_{};
  int launches_ = 0;
};

}  // namespace laneway::gates

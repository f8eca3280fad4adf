// Lets a front end wait until none of its calls is left.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace laneway {

// Adds one to a count for as long as it lives.
class LiveCount {
 public:
  explicit LiveCount(std::atomic<int>& count) : count_(count) { ++count_; }
  LiveCount(const LiveCount&) = delete;
  LiveCount& operator=(const LiveCount&) = delete;
  ~LiveCount() { --count_; }

  static void AwaitZero(const std::atomic<int>& count) {
    while (count != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  std::atomic<int>& count_;
};

}  // namespace laneway

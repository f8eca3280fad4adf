// A thread for the front end's chores, which no poller should spend time on.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "core/clock.h"

namespace laneway {

// Runs `chores` until it is stopped. Each run returns how long to wait for the next.
class Keeper {
 public:
  void Start(std::function<Duration()> chores);
  void Stop();
  // Brings the next run forward. Any thread may call it, at any time.
  void Hurry();

 private:
  std::mutex mutex_;
  std::condition_variable_any hurried_;
  bool due_ = false;  // Guarded by mutex_.
  std::jthread thread_;
};

}  // namespace laneway

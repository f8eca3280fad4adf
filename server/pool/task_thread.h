// A thread for work that is too slow for a poller.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace laneway {

// Runs tasks in order. Destroying it runs those still waiting.
class TaskThread {
 public:
  explicit TaskThread(const std::string& name);

  void Post(std::function<void()> task);

 private:
  void Run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;  // Guarded by mutex_.
  std::jthread thread_;
};

}  // namespace laneway

// Threads that share out the iterations of a loop.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace laneway {

// One thread owns it, and takes part in each loop.
class ThreadTeam {
 public:
  using Task = void (*)(void* argument, std::int64_t index);

  // The new threads inherit the caller's scheduling policy and affinity.
  void AddHelpers(int count);

  // Returns once task(argument, i) has returned for each i below count.
  void Run(std::int64_t count, Task task, void* argument);

 private:
  struct Loop {
    void Work();

    std::int64_t count;
    Task task;
    void* argument;
    std::atomic<std::int64_t> next{0};
  };

  void Help(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Loop* loop_ = nullptr;  // Guarded by mutex_, as is working_.
  int working_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace laneway

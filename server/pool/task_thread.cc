#include "server/pool/task_thread.h"

#include "core/process.h"

namespace laneway {

TaskThread::TaskThread(const std::string& name)
    : thread_([this, name](const std::stop_token& stop) {
        NameThisThread(name);
        Run(stop);
      }) {}

void TaskThread::Post(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  posted_.notify_one();
}

void TaskThread::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace laneway

#include "gpu/worker/thread_team.h"

namespace laneway {

void ThreadTeam::Loop::Work() {
  for (std::int64_t index = next++; index < count; index = next++) task(argument, index);
}

void ThreadTeam::AddHelpers(int count) {
  for (int i = 0; i < count; ++i) {
    helpers_.emplace_back([this](const std::stop_token& stop) { Help(stop); });
  }
}

void ThreadTeam::Run(std::int64_t count, Task task, void* argument) {
  Loop loop{count, task, argument};
  if (count <= 1 || helpers_.empty()) {
    loop.Work();
    return;
  }
  std::unique_lock lock(mutex_);
  loop_ = &loop;
  lock.unlock();
  changed_.notify_all();
  loop.Work();
  lock.lock();
  loop_ = nullptr;
  changed_.wait(lock, [this] { return working_ == 0; });
}

void ThreadTeam::Help(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return loop_ && loop_->next < loop_->count; })) {
    Loop* loop = loop_;
    ++working_;
    lock.unlock();
    loop->Work();
    lock.lock();
    if (--working_ == 0) changed_.notify_all();
  }
}

}  // namespace laneway

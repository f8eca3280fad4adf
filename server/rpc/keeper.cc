#include "server/rpc/keeper.h"

#include <utility>

#include "core/process.h"

namespace laneway {

void Keeper::Start(std::function<Duration()> chores) {
  thread_ = std::jthread([this, chores = std::move(chores)](const std::stop_token& stop) {
    NameThisThread("keeper");
    while (!stop.stop_requested()) {
      const Duration pause = chores();
      std::unique_lock lock(mutex_);
      hurried_.wait_for(lock, stop, pause, [this] { return std::exchange(due_, false); });
    }
  });
}

void Keeper::Stop() { thread_ = {}; }

void Keeper::Hurry() {
  {
    const std::lock_guard lock(mutex_);
    due_ = true;
  }
  hurried_.notify_one();
}

}  // namespace laneway

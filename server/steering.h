// The controller, for many threads.
#pragma once

#include <mutex>
#include <optional>

#include "server/schedule/controller.h"

namespace laneway {

// Its lock is the last to be taken, and is held for a microsecond or so.
class Steering {
 public:
  class Locked {
   public:
    explicit Locked(Steering& steering) : lock_(steering.mutex_), steering_(steering) {}
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): see Lock.
    Controller* operator->() const { return &*steering_.controller_; }

   private:
    std::lock_guard<std::mutex> lock_;
    Steering& steering_;
  };

  // The first call makes the controller. It keeps what it has learned through all later ones.
  void Update(Config config, WorkerReport report, std::span<const std::size_t> fresh) {
    const std::lock_guard lock(mutex_);
    if (controller_) {
      controller_->Update(std::move(config), std::move(report), fresh);
    } else {
      controller_.emplace(std::move(config), std::move(report));
    }
  }

  // Only after Update.
  Locked Lock() { return Locked(*this); }

 private:
  std::mutex mutex_;
  std::optional<Controller> controller_;
};

}  // namespace laneway

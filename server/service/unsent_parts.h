// Pauses a generation whose client is slow to read it.
#pragma once

#include "core/base/mutex.h"
#include "server/service/service.h"

namespace laneway {

// Counts the parts of one sink's reply that wait to be sent. Any thread may call anything.
class UnsentParts {
 public:
  explicit UnsentParts(Sink& sink) : sink_(sink) {}

  void Add(std::size_t bytes) {
    const MutexLock lock(mutex_);
    ++parts_;
    bytes_ += bytes;
    sink_.SetPaused(full());
  }

  // The caller keeps the sink alive.
  void Remove(std::size_t bytes, Service& service) {
    {
      const MutexLock lock(mutex_);
      const bool was_full = full();
      --parts_;
      bytes_ -= bytes;
      if (!was_full || full()) return;
      sink_.SetPaused(false);
    }
    service.Resume(sink_);
  }

 private:
  static constexpr std::size_t kMaxParts = 16;
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 20U;

  [[nodiscard]] bool full() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return parts_ >= kMaxParts || bytes_ >= kMaxBytes;
  }

  Sink& sink_;
  Mutex mutex_;
  std::size_t parts_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace laneway

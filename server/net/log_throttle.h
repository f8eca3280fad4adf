// Keeps a flood of clients' mistakes from becoming a flood of log lines.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/clock.h"

namespace laneway {

// Any thread may ask. Threads that race at the turn of a second may get one more each.
class LogThrottle {
 public:
  explicit constexpr LogThrottle(std::uint64_t each_second) : each_second_(each_second) {}

  bool Allows(TimePoint now) {
    const auto second = now.time_since_epoch() / std::chrono::seconds(1);
    if (second_.exchange(second) != second) asked_ = 0;
    return ++asked_ <= each_second_;
  }

 private:
  const std::uint64_t each_second_;
  std::atomic<std::int64_t> second_ = 0;
  std::atomic<std::uint64_t> asked_ = 0;
};

}  // namespace laneway

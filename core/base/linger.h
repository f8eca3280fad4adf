// Decides how long a thread goes on polling after a message.
#pragma once

#include <algorithm>
#include <atomic>

#include "core/base/clock.h"

namespace laneway {

// Waking the threads on a message's way takes several times as long as a cheap message does, and
// polling takes a core. So polling lasts for as long as the recent gaps between messages make
// another one likely. Any thread may call anything.
class Linger {
 public:
  static constexpr Duration kShortest = std::chrono::milliseconds(50);
  static constexpr Duration kLongest = std::chrono::seconds(10);
  // A message that comes after a longer gap than this is taken to be a lone one.
  static constexpr Duration kLongestGap = kLongest / 2;
  // Of random arrivals, one in 3,000 comes after more than eight average gaps.
  static constexpr int kGaps = 8;
  // How often a message's way is run through, to keep it in the caches while traffic is light.
  static constexpr Duration kWarmPeriod = std::chrono::milliseconds(2);

  void NoteArrival(TimePoint now) {
    const Duration gap = now - last_arrival_.load(std::memory_order_relaxed);
    last_arrival_.store(now, std::memory_order_relaxed);
    Note(now, gap > kLongestGap ? kShortest : std::clamp(kGaps * gap, kShortest, kLongest));
  }
  // For anything else that a message does, and for one that is not worth a core to wait for.
  void NoteActivity(TimePoint now) { Note(now, kShortest); }

  [[nodiscard]] bool Polls(TimePoint now) const {
    return now < until_.load(std::memory_order_relaxed);
  }
  // Only light traffic makes polling last for longer than the shortest time.
  [[nodiscard]] bool IsLight(TimePoint now) const { return Polls(now + kShortest); }
  // Sooner after a message the caches are still warm, and warming them could delay its reply.
  [[nodiscard]] bool IsSilent(TimePoint now) const {
    return now - last_traffic() >= 2 * kWarmPeriod;
  }
  [[nodiscard]] TimePoint last_traffic() const { return last_.load(std::memory_order_relaxed); }

 private:
  void Note(TimePoint now, Duration lasts) {
    last_.store(now, std::memory_order_relaxed);
    if (!Polls(now + lasts)) until_.store(now + lasts, std::memory_order_relaxed);
  }

  std::atomic<TimePoint> last_arrival_;
  std::atomic<TimePoint> last_;
  std::atomic<TimePoint> until_;
};

}  // namespace laneway

// One lane's latency target: what it comes to, whether it holds, and how much delay it leaves.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "core/clock.h"
#include "server/config/config.h"

namespace laneway {

// It needs no idle period. A message's latency less the delay that other lanes caused it is what it
// would have taken on an idle device.
class TargetWatch {
 public:
  // With no `target`, the usual rule applies: see Target. `device_time` stands for the lane's
  // messages until some have come.
  TargetWatch(std::optional<LatencyTarget> target, Duration device_time);

  // `device_time` is what its batch takes on an idle device.
  void Record(Duration latency, Duration delay, Duration device_time, TimePoint now);
  // A batch's own delay, which the messages that were waiting behind it share.
  void RecordDelay(TimePoint finished, Duration delay);
  // That share, for the next message to be recorded.
  Duration DelayAhead(TimePoint received);

  void RecordRefusal() { actual_.Add(Duration::max()); }

  // While other processes take turns on the device, the usual allowance is the least, since a
  // tighter target would be missed under any setting.
  void SetCrowded(bool crowded) { crowded_ = crowded; }

  // Nothing until enough messages have come.
  [[nodiscard]] std::optional<Duration> idle_p99() const { return idle_.p99; }
  [[nodiscard]] std::optional<Duration> recent_p99() const { return actual_.p99; }
  // The usual one is 1.4 times the idle p99, and at least 50 µs more.
  [[nodiscard]] Duration Target() const { return TargetFrom(IdleOrGuess()); }
  // The delay that 99 in 100 messages must stay within.
  [[nodiscard]] Duration Allowance() const;
  // How far past the idle p99 a message came, as far as its delay can be to blame. So it is over
  // the allowance only if it missed the target, and the delay took half the allowance or more.
  [[nodiscard]] Duration Lateness(Duration latency, Duration delay) const;
  [[nodiscard]] bool configured() const { return target_.has_value(); }
  // Whether the target is a duration, and so does not rest on the idle p99.
  [[nodiscard]] bool absolute() const {
    return target_ && std::holds_alternative<Duration>(*target_);
  }

  [[nodiscard]] Duration device_time() const { return device_time_; }
  // Messages a second, lately; 0 unless they are flowing.
  [[nodiscard]] double Rate(TimePoint now) const;

 private:
  struct Window {
    void Add(Duration value);

    std::vector<Duration> values;
    std::uint64_t count = 0;
    std::optional<Duration> p99;
  };

  [[nodiscard]] Duration IdleOrGuess() const;
  [[nodiscard]] Duration IdleToJudgeBy() const;
  [[nodiscard]] Duration TargetFrom(Duration idle) const;

  std::optional<LatencyTarget> target_;
  Duration device_time_;
  bool crowded_ = false;
  Window idle_;
  Window actual_;
  std::deque<std::pair<TimePoint, Duration>> delays_;  // Of recent batches, by when they finished.
  Duration delays_sum_{};
  std::array<TimePoint, 32> arrivals_{};
  std::uint64_t flowed_ = 0;  // Messages since the last silence.
};

}  // namespace laneway

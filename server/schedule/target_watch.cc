#include "server/schedule/target_watch.h"

#include <algorithm>
#include <functional>

namespace laneway {
namespace {

using std::chrono::microseconds;

constexpr std::size_t kWindowMessages = 1024;
constexpr std::uint64_t kMessagesPerUpdate = 64;
constexpr std::uint64_t kMessagesForTheTail = 256;
// Under load the idle p99 comes out up to a tenth high, and this leaves room for that.
constexpr double kUsualAllowance = 0.4;
constexpr Duration kLeastUsualAllowance = microseconds(50);
// Below this, the device's own jitter would fail every setting.
constexpr Duration kLeastAllowance = microseconds(5);
constexpr Duration kShortestSilence = std::chrono::milliseconds(50);
constexpr Duration kGuessedHostTime = microseconds(50);

}  // namespace

TargetWatch::TargetWatch(std::optional<LatencyTarget> target, Duration device_time)
    : target_(target), device_time_(device_time) {}

void TargetWatch::Window::Add(Duration value) {
  if (values.size() < kWindowMessages) values.emplace_back();
  values[count++ % kWindowMessages] = value;
  if (count % kMessagesPerUpdate != 0) return;
  std::array<Duration, (kWindowMessages / 100) + 1> slowest{};
  std::ranges::partial_sort_copy(values, slowest, std::greater());
  // Never the very slowest: the first message after a silence has had to wake the pollers.
  p99 = slowest.at(std::max<std::size_t>(values.size() / 100, 1));
}

void TargetWatch::Record(Duration latency, Duration delay, Duration device_time, TimePoint now) {
  if (flowed_ >= arrivals_.size() && Rate(now) == 0) flowed_ = 0;
  arrivals_.at(flowed_++ % arrivals_.size()) = now;
  device_time_ += (device_time - device_time_) / 16;
  actual_.Add(latency);
  idle_.Add(std::max(latency - delay, device_time));
}

void TargetWatch::RecordDelay(TimePoint finished, Duration delay) {
  delays_.emplace_back(finished, delay);
  delays_sum_ += delay;
}

Duration TargetWatch::DelayAhead(TimePoint received) {
  for (; !delays_.empty() && delays_.front().first <= received; delays_.pop_front()) {
    delays_sum_ -= delays_.front().second;
  }
  if (delays_.empty()) return {};
  const auto& [finished, delay] = delays_.front();
  return delays_sum_ - delay + std::min<Duration>(delay, finished - received);
}

Duration TargetWatch::IdleOrGuess() const {
  return idle_.p99.value_or(device_time_ + kGuessedHostTime);
}

// Among few messages none may have queued behind another, and a multiple of their p99 is too tight.
Duration TargetWatch::IdleToJudgeBy() const {
  if (absolute() || idle_.count >= kMessagesForTheTail) return IdleOrGuess();
  return std::max(IdleOrGuess(), (2 * device_time_) + kGuessedHostTime);
}

Duration TargetWatch::TargetFrom(Duration idle) const {
  if (!target_) return idle + std::max(Scaled(idle, kUsualAllowance), kLeastUsualAllowance);
  return Resolve(*target_, idle);
}

Duration TargetWatch::Allowance() const {
  const Duration idle = IdleToJudgeBy();
  return std::max(TargetFrom(idle) - idle,
                  crowded_ ? Scaled(idle, kUsualAllowance) : kLeastAllowance);
}

Duration TargetWatch::Lateness(Duration latency, Duration delay) const {
  // A guess leaves out the lane's own queueing, so only a clear miss counts against it.
  return idle_.p99 ? std::min(latency - IdleToJudgeBy(), 2 * delay) : delay / 2;
}

// A silence of half the span, or sixteen usual gaps, ends the flow.
double TargetWatch::Rate(TimePoint now) const {
  if (flowed_ < arrivals_.size()) return 0;
  const TimePoint newest = arrivals_.at((flowed_ - 1) % arrivals_.size());
  const Duration span = newest - arrivals_.at(flowed_ % arrivals_.size()) + Duration(1);
  if (now - newest > std::max<Duration>(span / 2, kShortestSilence)) return 0;
  return static_cast<double>(arrivals_.size() - 1) / ToSeconds(span);
}

}  // namespace laneway

#include "server/net/memory_monitor.h"

#include <algorithm>
#include <utility>

namespace laneway {
namespace {

// The most that was noted in the last half second to a second.
class RecentPeak {
 public:
  void Note(std::uint64_t value, TimePoint now) {
    if (now >= turn_at_) {
      earlier_ = std::exchange(later_, 0);
      turn_at_ = now + std::chrono::milliseconds(500);
    }
    later_ = std::max(later_, value);
  }
  [[nodiscard]] std::uint64_t peak() const { return std::max(earlier_, later_); }

 private:
  std::uint64_t earlier_ = 0;
  std::uint64_t later_ = 0;
  TimePoint turn_at_;
};

}  // namespace

void MemoryMonitor::Start(Sources sources) {
  thread_ = std::jthread(
      [this, sources = std::move(sources)](const std::stop_token& stop) { Run(sources, stop); });
}

void MemoryMonitor::Run(const Sources& sources, const std::stop_token& stop) {
  constexpr Duration kTickPeriod = std::chrono::milliseconds(100);
  constexpr Duration kAlertPeriod = std::chrono::milliseconds(4);
  NameThisThread("memory-monitor");
  const std::stop_callback wake(stop, [this] { bell_.Wake(); });
  const std::uint64_t at_rest = sources.allocated();
  RecentPeak
      queued;  // A whole queue may be cancelled at once, and its memory goes only afterwards.
  TimePoint next_tick;
  TimePoint alert_until;
  for (std::uint32_t ticket = bell_.Ticket(); !stop.stop_requested(); ticket = bell_.Ticket()) {
    const TimePoint now = Clock::now();
    // Queues are read on both sides of the allocator, since messages move meanwhile.
    queued.Note(sources.queued(), now);
    const std::uint64_t total = sources.allocated();
    queued.Note(sources.queued(), now);
    connections_.Review(total - std::min(total, at_rest + queued.peak()), now);
    if (now >= next_tick) {
      next_tick = now + kTickPeriod;
      sources.on_tick(now);
    }
    bell_.Switch(now >= alert_until);
    if (transferring_.exchange(false) || connections_.under_pressure() ||
        !sources.transfers_are_noted()) {
      alert_until = now + kTickPeriod;
      bell_.Switch(false);
    }
    bell_.Wait(ticket, now < alert_until ? kAlertPeriod : next_tick - now);
  }
}

}  // namespace laneway

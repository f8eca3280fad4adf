#include "server/rpc/pollers.h"

#include <algorithm>
#include <cstdlib>

#include "core/cores.h"
#include "core/process.h"

namespace laneway {
namespace {

// Longer than one step of a small message, which is best left on the core that has it in cache.
const Duration kTakeOverAfter =
    std::chrono::microseconds(getenv("LW_T") ? atoi(getenv("LW_T")) : 30);

}  // namespace

int Pollers::CountFor(int cores) {
  return getenv("LW_P") ? atoi(getenv("LW_P")) : std::clamp(cores / 4, 1, 3);
}

Pollers::Pollers(EventSource& source, int count) : source_(source), polls_(count > 0) {
  for (int self = 0; self < std::max(count, 1); ++self) {
    threads_.emplace_back([this, self] { Run(self); });
  }
}

void Pollers::Run(int self) {
  NameThisThread("poller");
  for (int leader = leader_; leader != kStopped; leader = leader_) {
    if (leader != self) {
      Watch(self, leader);
    } else if (!Lead(self)) {
      leader_ = kStopped;
      leader_.notify_all();
    }
  }
}

bool Pollers::Lead(int self) {
  const TimePoint now = Clock::now();
  if (polls_ && now - source_.last_traffic() < kPollingLinger) {
    heartbeat_.store(now, std::memory_order_relaxed);
    return source_.Step(false);
  }
  int leader = self;
  return !leader_.compare_exchange_strong(leader, kAsleep) || Sleep(self);
}

bool Pollers::Sleep(int self) {
  source_.SetPolled(false);
  do {  // NOLINT(cppcoreguidelines-avoid-do-while)
    if (!source_.Step(true)) return false;
  } while (!polls_ || Clock::now() - source_.last_traffic() >= kPollingLinger);
  source_.SetPolled(true);
  heartbeat_ = TimePoint::max();
  int asleep = kAsleep;
  leader_.compare_exchange_strong(asleep, self);
  leader_.notify_all();
  return true;
}

void Pollers::Watch(int self, int leader) {
  if (leader == kAsleep) {
    leader_.wait(kAsleep);
    return;
  }
  const TimePoint now = Clock::now();
  TimePoint beat = heartbeat_.load(std::memory_order_relaxed);
  // Of two watchers, only the one that renews the heartbeat takes over.
  if (now - beat > kTakeOverAfter && heartbeat_.compare_exchange_strong(beat, now)) {
    leader_.compare_exchange_strong(leader, self);
    return;
  }
  // Each look costs the leader a cache miss.
  for (const TimePoint until = now + (kTakeOverAfter / 8); Clock::now() < until;) CpuRelax();
}

}  // namespace laneway

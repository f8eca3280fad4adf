#include "server/grpc/pollers.h"

#include <algorithm>

#include "core/base/process.h"
#include "server/grpc/transfer_hook.h"

namespace laneway {
namespace {

// Spares spin only where there are large messages, even rare ones: the first after this long holds
// up the small ones for a wake-up, which can take as long as they do.
constexpr Duration kSpareLinger = std::chrono::seconds(30);

}  // namespace

int Pollers::CountFor(int cores) { return std::clamp(cores / 4, 1, 3); }

Pollers::Pollers(EventSource& source, int count) : source_(source), polls_(count > 0) {
  for (int self = 0; self < std::max(count, 1); ++self) {
    threads_.emplace_back([this, self] { Run(self); });
  }
}

void Pollers::Run(int self) {
  NameThisThread("poller");
  const TransferHook hook([this, self] {
    if (Pass(self, kVacant)) {
      last_vacated_.store(Clock::now(), std::memory_order_relaxed);
      leader_.notify_all();
    }
    source_.OnSlowWork();
  });
  for (int leader = leader_; leader != kStopped; leader = leader_) {
    if (leader == self) {
      if (Lead(self)) continue;
      leader_ = kStopped;
      leader_.notify_all();
    } else if (leader == kVacant) {
      Pass(kVacant, self);
    } else if (leader == kAsleep ||
               Clock::now() - last_vacated_.load(std::memory_order_relaxed) > kSpareLinger) {
      leader_.wait(leader);
    } else {
      CpuRelax();
    }
  }
}

bool Pollers::Lead(int self) {
  if (polls_ && source_.ExpectsTraffic()) return source_.Step(false);
  return !Pass(self, kAsleep) || Sleep(self);
}

bool Pollers::Sleep(int self) {
  source_.SetPolled(false);
  while (!polls_ || !source_.ExpectsTraffic()) {
    if (!source_.Step(true)) return false;
  }
  source_.SetPolled(true);
  Pass(kAsleep, self);
  leader_.notify_all();
  return true;
}

}  // namespace laneway

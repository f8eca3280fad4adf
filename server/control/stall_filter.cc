#include "server/control/stall_filter.h"

#include <algorithm>
#include <utility>

#include "server/control/constants.h"

namespace laneway {

void StallFilter::SetLoading(bool loading, TimePoint now) {
  if (std::exchange(loading_, loading) && !loading) disturbed_until_ = now;
}

void StallFilter::RecordBatch(const Batch& batch, std::optional<Duration> idle_p99, TimePoint now) {
  const Duration waited = now - std::max(batch.waiting_since, std::exchange(last_answer_, now));
  const Duration lost = waited - batch.expected;
  const Duration long_stall = std::max(idle_p99.value_or(Duration()), ControlConstants::kLongStall);
  const Duration lost_before = std::exchange(last_lost_, lost);
  keep_oldest_ = false;
  if (batch.disturbed_until <= batch.waiting_since) {
    disturbed_in_a_row_ = 0;
  } else if (disturbed_in_a_row_ < ControlConstants::kMaxDisturbedInARow) {
    ++disturbed_in_a_row_;
    disturbed_until_ = std::max(disturbed_until_, batch.disturbed_until);
  }
  if (lost <= idle_p99.value_or(long_stall)) {
    stalls_in_a_row_ = 0;
    return;
  }
  if (stalls_in_a_row_ < ControlConstants::kMaxStallsInARow) {
    ++stalls_in_a_row_;
  } else if (lost <= std::max(2 * lost_before, long_stall)) {
    return;  // The lane has become this slow.
  }
  keep_oldest_ = batch.waiting_since >= disturbed_until_ && waited - batch.compute <= long_stall;
  disturbed_until_ = now;
  backlog_limit_ = std::max(backlog_limit_, now + (ControlConstants::kBacklogOverStall * lost));
}

bool StallFilter::Keeps(TimePoint received, TimePoint now) {
  if (loading_) return false;
  if (std::exchange(keep_oldest_, false) || received >= disturbed_until_) return true;
  // Whatever has arrived by now queued behind this message.
  if (now < backlog_limit_) disturbed_until_ = now;
  return false;
}

}  // namespace laneway

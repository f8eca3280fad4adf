#include "gpu/worker/stall_guard.h"

#include <algorithm>
#include <ranges>
#include <thread>
#include <utility>

#include "core/ipc/channel.h"

namespace laneway {
namespace {

constexpr Duration kNap = std::chrono::microseconds(50);
// After a fault, a batch never ends.
constexpr Duration kLongestWait = std::chrono::seconds(30);
// Stalls come in bursts, and a batch that began between two would have to be waited for again.
constexpr Duration kLongestBurst = std::chrono::milliseconds(10);

thread_local TimePoint stall_began;
thread_local bool stall_disturbs = false;

}  // namespace

thread_local StallGuard::Lane* StallGuard::launching_ = nullptr;

StallGuard::Launching::Launching(StallGuard& guard, std::size_t lane) {
  launching_ = &guard.lanes_.at(lane);
  if (lane == 0) ++guard.first_lane_batches_;
  guard.AwaitTurn(*launching_, /*begins_batch=*/true);
}

StallGuard::Launching::~Launching() {
  launching_->waited_out = false;
  std::exchange(launching_, nullptr)->state = State::kBetweenBatches;
}

bool StallGuard::Lane::IsQuiet() const {
  const State now = state;
  return now == State::kParked || (now == State::kBetweenBatches && unfinished() == 0);
}

void StallGuard::AddLane(std::function<int()> unfinished) {
  Lane& lane = lanes_.emplace_back();
  lane.index = lanes_.size() - 1;
  lane.unfinished = std::move(unfinished);
}

void StallGuard::Checkpoint() {
  if (launching_ != nullptr) AwaitTurn(*launching_, /*begins_batch=*/false);
}

// CUDA lets only one thread use a fence's streams, so each lane drains its own.
void StallGuard::Park(Lane& lane) const {
  lane.state = State::kDraining;
  drain_();
  lane.state = State::kParked;
}

// The lane sets its state and then looks for holds, and a stalling thread does the reverse, so at
// least one of them sees the other.
void StallGuard::AwaitTurn(Lane& lane, bool begins_batch) const {
  const auto held = [&] {
    return lane.holds != 0 || (begins_batch && Clock::now() < lane.next_batch_from.load());
  };
  for (lane.state = State::kLaunching; held(); lane.state = State::kLaunching) {
    begins_batch ? lane.state.store(State::kBetweenBatches) : Park(lane);
    while (held()) std::this_thread::sleep_for(kNap);
  }
  lane.waited_out = false;
}

// A lane that reaches no checkpoint may be waiting for its own stream, or for a library's lock that
// this thread holds. Either way its queue is empty once its batches have had their time.
void StallGuard::AwaitQuiet(Lane& lane) {
  constexpr Duration kMargin = std::chrono::milliseconds(20);
  const Duration patience = (kSlotsPerContext * lane.longest_batch.load()) + kMargin;
  for (const TimePoint began = Clock::now(); !lane.IsQuiet() && !lane.waited_out;) {
    std::this_thread::sleep_for(kNap);
    const Duration waited = Clock::now() - began;
    if (waited > kLongestWait) return;
    if (waited > patience && lane.state == State::kLaunching) lane.waited_out = true;
  }
}

void StallGuard::BeforeStall() {
  stall_began = Clock::now();
  const auto later = lanes_ | std::views::drop(1);
  if (launching_ == &lanes_.front()) {
    // This lane has to wait either way. Its claim would only slow the work that it waits for.
    for (Lane& lane : later) ++lane.holds;
    stall_disturbs = !std::ranges::all_of(later, &Lane::IsQuiet);
    if (!stall_disturbs) return;  // The time is the lane's own.
    open_for_batches_ = first_lane_batches_;
    gates_.HoldOpen(true);
  } else {
    launching_ != nullptr ? Park(*launching_) : drain_();
    // Least urgent first, so that the others go on for as long as they can.
    for (Lane& lane : later | std::views::reverse) {
      ++lane.holds;
      AwaitQuiet(lane);
    }
    stall_disturbs = true;
  }
  disturbances_.Begin();
}

void StallGuard::AfterStall() {
  if (stall_disturbs) disturbances_.End();
  const TimePoint now = Clock::now();
  for (Lane& lane : lanes_ | std::views::drop(1)) {
    // It is held for no longer than the stall took, and not at all for a later lane's sake.
    const TimePoint until = now + std::min(now - stall_began, kLongestBurst);
    if (launching_ == nullptr || launching_->index < lane.index) {
      lane.next_batch_from = std::max(lane.next_batch_from.load(), until);
    }
    --lane.holds;
  }
  Checkpoint();
}

void StallGuard::FinishedBatch(std::size_t lane, Duration took) {
  constexpr double kFade = 0.99;
  std::atomic<Duration>& longest = lanes_.at(lane).longest_batch;
  longest = std::max(took, Scaled(longest, kFade));
  if (lane != 0) return;
  --first_lane_batches_;
  if (open_for_batches_ == 0) return;
  if (--open_for_batches_ == 0) gates_.HoldOpen(false);
}

}  // namespace laneway

// Keeps the driver's stalls short. Some calls, such as a kernel's first use, stall every lane until
// all the work that is queued has ended. The guard lets the later lanes' queues run empty before
// such a call, while the first lane still serves.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>

#include "core/base/clock.h"
#include "core/ipc/disturbances.h"
#include "core/ipc/gate_signal.h"
#include "gpu/launch_gates/launch_gates.h"

namespace laneway {

class StallGuard final : public StallWatcher {
 public:
  // It lasts while a lane's thread launches a batch, and first waits for any stall to end.
  class Launching {
   public:
    Launching(StallGuard& guard, std::size_t lane);
    Launching(const Launching&) = delete;
    Launching& operator=(const Launching&) = delete;
    ~Launching();
  };

  // `drain` waits for all that the calling thread has launched. `gates` and `disturbances` must
  // outlive the guard.
  StallGuard(const GateSignal& gates, Disturbances& disturbances, std::function<void()> drain)
      : gates_(gates), disturbances_(disturbances), drain_(std::move(drain)) {}

  // Adds the next lane, most urgent first, before any other call. Any thread may call `unfinished`,
  // which counts the lane's batches on the device.
  void AddLane(std::function<int()> unfinished);

  // Between two launches of a batch: makes way for a stall on another thread.
  void Checkpoint();
  // A lane's thread calls this as each of its batches ends.
  void FinishedBatch(std::size_t lane, Duration took);

  void BeforeStall() override;
  void AfterStall() override;

 private:
  enum class State : std::uint8_t { kBetweenBatches, kLaunching, kDraining, kParked };

  struct Lane {
    std::size_t index = 0;
    std::function<int()> unfinished;
    std::atomic<State> state = State::kBetweenBatches;
    std::atomic<int> holds = 0;                // The stalls that it must now make way for.
    std::atomic<TimePoint> next_batch_from{};  // It begins no batch before this.
    std::atomic<Duration> longest_batch{};     // Among its recent ones.
    std::atomic<bool> waited_out = false;  // It has launched nothing since a wait gave up on it.

    [[nodiscard]] bool IsQuiet() const;
  };

  void Park(Lane& lane) const;
  void AwaitTurn(Lane& lane, bool begins_batch) const;
  static void AwaitQuiet(Lane& lane);

  static thread_local Lane* launching_;  // What the calling thread launches for, if anything.

  const GateSignal& gates_;
  Disturbances& disturbances_;
  std::function<void()> drain_;
  std::deque<Lane> lanes_;
  // The first lane's batches in flight, and how many more of them must end before the gates may
  // close again. One thread at a time launches for a lane.
  int first_lane_batches_ = 0;
  int open_for_batches_ = 0;
};

}  // namespace laneway

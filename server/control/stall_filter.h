// Picks the messages whose latency says what a lane takes on an idle device.
#pragma once

#include <optional>

#include "core/base/clock.h"

namespace laneway {

// A stall is a batch that comes later than its work explains, by more than the idle p99. The
// messages that it holds up are left out, and so is the backlog that follows. Its oldest message
// stays in, so that jitter or slow inputs which affect over 1% of batches still reach the idle p99.
// A long stall outside the batch's own computing leaves no message in.
class StallFilter {
 public:
  struct Batch {
    TimePoint waiting_since;  // When its oldest message was received.
    Duration compute{};
    Duration expected{};        // What such a batch usually computes for.
    TimePoint disturbed_until;  // Its worker was capturing, or loading a kernel, until then.
  };

  // The device is not idle while a worker loads, so no message of that time is kept.
  void SetLoading(bool loading, TimePoint now);
  // Call it when a batch is answered, and then Keeps for each of its messages, oldest first.
  void RecordBatch(const Batch& batch, std::optional<Duration> idle_p99, TimePoint now);
  bool Keeps(TimePoint received, TimePoint now);

 private:
  bool loading_ = false;
  bool keep_oldest_ = false;
  int stalls_in_a_row_ = 0;
  int disturbed_in_a_row_ = 0;
  Duration last_lost_{};  // By the latest batch, beyond its expected time.
  TimePoint last_answer_;
  TimePoint disturbed_until_;  // Messages received before this are left out.
  TimePoint backlog_limit_;    // A queue that has not emptied by then is the lane's own.
};

}  // namespace laneway

// What the scheduler needs to know of a message.
#pragma once

#include <cstdint>

#include "core/base/clock.h"
#include "core/tensor/tensor.h"

namespace laneway {

// Ids rise with arrival, and so give the order within a model. The id of a message that may be
// sliced is a multiple of kMaxSlices, since its slices take that id and the following ones.
using MessageId = std::uint64_t;
inline constexpr MessageId kMaxSlices = 1024;

struct Ticket {
  MessageId id = 0;
  std::size_t model = 0;
  std::uint64_t bytes = 0;
  // When the message stops waiting: at its queue timeout or its deadline.
  TimePoint expires = TimePoint::max();
  TimePoint deadline = TimePoint::max();
  // Messages of one model and one row shape may share a batch of up to max_rows rows. With a
  // max_rows of 0 the message runs alone.
  std::int64_t rows = 0;
  std::int64_t max_rows = 0;
  Shape row_shape;
  TimePoint received;
  Duration cost{};  // A low estimate of the device time that the message adds to the lane's work.
  bool slice = false;
  bool standby = false;      // Whether the standby worker may run it.
  bool own_process = false;  // Whether only its model's own workers can.
  bool own_process_uses_gpu = false;
  int waiting_pid = 0;  // If not 0, the own worker with this process may not run it.
  int losses = 0;       // The workers that were lost with it. After one, it is a suspect.
};

}  // namespace laneway

#include "gpu/worker/lane_loop.h"

#include <sys/prctl.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "core/cores.h"
#include "core/status.h"
#include "gpu/worker/trace.h"

namespace laneway {
namespace {

using std::chrono::microseconds;

void SleepUntilSubmitted(const LaneLoop& loop, const std::stop_token& stop) {
  LaneMailbox& mailbox = loop.channel.mailbox(loop.lane);
  mailbox.bell.Switch(true);
  const std::uint32_t ticket = mailbox.bell.Ticket();
  if (mailbox.submitted.written() == loop.cursor && !stop.stop_requested()) {
    mailbox.bell.Wait(ticket, Duration::max());
  }
  mailbox.bell.Switch(false);
}

// One pause in a loop that has had nothing to do since `active`. The device rings no bell, so with
// work in flight a lane that does not spin naps for a small part of the time waited so far. Its own
// bell stays off meanwhile, which spares the front end's poller a system call for each batch.
void Idle(const LaneLoop& loop, TimePoint active, bool in_flight, const std::stop_token& stop) {
  const Duration waited = Clock::now() - active;
  if (loop.polls && waited < kPollingLinger) {
    CpuRelax();
  } else if (in_flight) {
    std::this_thread::sleep_for(
        std::clamp<Duration>(waited / 16, microseconds(20), microseconds(500)));
  } else {
    SleepUntilSubmitted(loop, stop);
  }
}

void HandBack(const LaneLoop& loop, std::uint32_t slot) {
  loop.channel.mailbox(loop.lane).completed.Push(slot);
  loop.channel.header().bell.Ring();
}

}  // namespace

absl::Status ServeLane(LaneLoop loop, const std::stop_token& stop) {
  prctl(PR_SET_TIMERSLACK, 1000);  // The default of 50 µs is longer than a cheap batch.
  LaneMailbox& mailbox = loop.channel.mailbox(loop.lane);
  const std::stop_callback wake(stop, [&] { mailbox.bell.Wake(); });
  std::deque<std::uint32_t> in_flight;
  std::array<MessageRanges, kSlotsPerLane> ranges;
  std::uint64_t messages = 0;
  TimePoint active;
  while (!stop.stop_requested() || !in_flight.empty()) {
    bool finished = false;
    if (!in_flight.empty()) {
      LANEWAY_ASSIGN_OR_RETURN(finished, loop.executor.TryFinish(in_flight.front()));
    }
    if (finished) {
      HandBack(loop, in_flight.front());
      ranges.at(in_flight.front()).End();
      in_flight.pop_front();
    } else if (const std::optional<std::uint32_t> slot = mailbox.submitted.Pop(loop.cursor)) {
      const BatchOrder& order = mailbox.orders.at(*slot);
      ranges.at(*slot).Begin(loop.labels.at(order.model), messages, order.messages);
      messages += order.messages;
      loop.executor.Start(*slot);
      in_flight.push_back(*slot);
    } else {
      Idle(loop, active, !in_flight.empty(), stop);
      continue;
    }
    active = Clock::now();
  }
  return absl::OkStatus();
}

absl::Status ServeFloor(LaneLoop loop, const std::stop_token& stop) {
  LaneMailbox& mailbox = loop.channel.mailbox(loop.lane);
  const std::stop_callback wake(stop, [&] { mailbox.bell.Wake(); });
  for (TimePoint active; !stop.stop_requested();) {
    const std::optional<std::uint32_t> slot = mailbox.submitted.Pop(loop.cursor);
    if (!slot) {
      Idle(loop, active, false, stop);
      continue;
    }
    loop.executor.Start(*slot);
    for (bool finished = false; !finished;) {
      LANEWAY_ASSIGN_OR_RETURN(finished, loop.executor.TryFinish(*slot));
    }
    HandBack(loop, *slot);
    active = Clock::now();
  }
  return absl::OkStatus();
}

}  // namespace laneway

#include "gpu/worker/lane_thread.h"

#include <sys/prctl.h>

#include <algorithm>

#include "core/base/cores.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "gpu/worker/lifeline.h"

namespace laneway {

LaneThread::LaneThread(Options options)
    : options_(std::move(options)),
      mailbox_(options_.channel.mailbox(options_.lane)),
      captures_(options_.placements.front()->lane().name),
      thread_([this](const std::stop_token& stop) {
        LaneDevice& usual = *options_.placements.front();
        NameThisThread(Cat("lane-", usual.lane().name));
        SetLaneOfThisThread(options_.lane);
        prctl(PR_SET_TIMERSLACK, 1000);  // The default of 50 µs is longer than a cheap batch.
        const std::stop_callback wake(stop, [this] { mailbox_.bell.Wake(); });
        usual.Occupy([&] {
          ExecutionContext context(options_.placements, options_.channel, options_.lane,
                                   options_.models, captures_);
          const absl::Status end = Serve(context, stop);
          if (!end.ok()) options_.on_fault(WithContext(end, Cat("lane ", usual.lane().name)));
        });
      }) {}

absl::Status LaneThread::Run(const std::function<absl::Status(ExecutionContext&)>& task) {
  constexpr Duration kBatchesFirstFor = std::chrono::milliseconds(20);
  Task posted(task);
  std::future<absl::Status> end = posted.get_future();
  task_due_ = Clock::now() + kBatchesFirstFor;
  task_ = &posted;
  mailbox_.bell.Wake();
  return end.get();
}

// The caller's own copy goes as soon as it has the result.
void LaneThread::RunTask(ExecutionContext& context) {
  Task(std::move(*task_.exchange(nullptr)))(context);
}

// One pause in a loop that has nothing to do. The device rings no bell, so with
// work in flight a lane that does not spin naps for a small part of the time waited so far. Its own
// bell stays off meanwhile, which spares the front end's poller a system call for each batch.
void LaneThread::Idle(const ExecutionContext& context, const std::stop_token& stop) {
  using std::chrono::microseconds;
  const TimePoint now = Clock::now();
  const Duration waited = now - linger_.last_traffic();
  if (options_.polls && linger_.Polls(now)) {
    WarmLaunches* const warm = options_.placements.front()->warm_launches();
    if (warm != nullptr && !context.has_in_flight()) warm->Step(linger_, now);
    CpuRelax();
  } else if (context.has_in_flight()) {
    std::this_thread::sleep_for(
        std::clamp<Duration>(waited / 16, microseconds(20), microseconds(500)));
  } else {
    mailbox_.bell.Switch(true);
    const std::uint32_t ticket = mailbox_.bell.Ticket();
    if (!context.has_submitted() && task_ == nullptr && !stop.stop_requested()) {
      mailbox_.bell.Wait(ticket, Duration::max());
    }
    mailbox_.bell.Switch(false);
  }
}

absl::Status LaneThread::Serve(ExecutionContext& context, const std::stop_token& stop) {
  while (!stop.stop_requested() || context.has_in_flight()) {
    LANEWAY_ASSIGN_OR_RETURN(const bool finished, context.FinishNext());
    const bool submitted = context.has_submitted();
    const bool task_next = task_ != nullptr && (!submitted || Clock::now() > task_due_.load());
    if (finished) {
      linger_.NoteActivity(Clock::now());
    } else if (submitted && !task_next) {
      context.StartNext();
      linger_.NoteArrival(Clock::now());
    } else if (task_next && !context.has_in_flight()) {
      RunTask(context);
    } else {
      Idle(context, stop);
    }
  }
  return absl::OkStatus();
}

}  // namespace laneway

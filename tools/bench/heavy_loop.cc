#include "tools/bench/heavy_loop.h"

#include <absl/strings/numbers.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <thread>

#include "client/commands/remote.h"
#include "client/library/codec.h"
#include "core/base/mapped_file.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/tensor/tensor.h"
#include "tools/bench/heavy_messages.h"

namespace laneway::bench {
namespace {

// A lane runs two messages at once. With three in flight, one is always waiting, and none is ever
// batched with another.
constexpr std::size_t kHeavyInFlight = 3;
constexpr std::chrono::milliseconds kPauseAfterFailure{10};

// A load is stored as its tolerance, and then each example's request and right answer.
constexpr std::size_t kElementsOfLoad = 1 + (2 * kHeavyExamples);

using Loads = std::map<std::size_t, Workload>;

absl::StatusOr<Loads> ReadLoads(const std::vector<std::size_t>& wanted) {
  LANEWAY_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Share(kExamplesFd));
  LANEWAY_ASSIGN_OR_RETURN(const auto elements, SplitBytesElements(file.view()));
  LANEWAY_ASSIGN_OR_RETURN(client::RawCall call, client::InferCall({.deadline = kCallDeadline}));
  Loads loads;
  for (const std::size_t index : wanted) {
    const std::size_t first = index * kElementsOfLoad;
    Workload& load = loads[index];
    if (index >= elements.size() / kElementsOfLoad ||
        !absl::SimpleAtod(std::string(elements[first]), &load.tolerance)) {
      return absl::InvalidArgumentError(Cat("there are none for load ", index));
    }
    for (std::size_t i = first + 1; i < first + kElementsOfLoad; i += 2) {
      call.body = std::make_shared<const std::string>(elements[i]);
      LANEWAY_ASSIGN_OR_RETURN(client::Reply answer, client::DecodeReply(elements[i + 1]));
      load.examples.push_back({call, std::string(elements[i + 1]), std::move(answer.outputs)});
    }
  }
  return loads;
}

// Waits until `time`, unless the benchmark first closes stdin.
bool WaitUnlessStopped(TimePoint time) { return !WaitReadable(STDIN_FILENO, time); }

void PrintFlowing(TimePoint time) {
  std::cout << kFlowingLine << FormatTime(time) << '\n' << std::flush;
}

class HeavyLoop {
 public:
  HeavyLoop(const std::string& target, HeavyPlan plan, Loads loads)
      : plan_(std::move(plan)),
        loads_(std::move(loads)),
        queue_(client::Connect(target, client::CommandOptions())) {}

  absl::StatusOr<HeavyReport> Run() {
    // The connection is made now, so that no message's time includes it.
    LANEWAY_RETURN_IF_ERROR(CallOnce(queue_, client::ServerReadyCall()).status());
    start_ = Clock::now() + plan_.lead;
    if (plan_.turns > 0) PrintFlowing(start_);
    if (plan_.single) {
      SendSingly();
    } else if (WaitUnlessStopped(start_)) {
      LANEWAY_RETURN_IF_ERROR(SendBackToBack());
    }
    return report_;
  }

 private:
  struct Sent {
    std::size_t load;
    const Example* example;
    TimePoint time;
  };

  void Send(std::size_t turn) {
    const std::size_t load = plan_.loads[turn % plan_.loads.size()];
    const Example& example = loads_.at(load).examples[counts_[load]++ % kHeavyExamples];
    sent_.push_back({load, &example, Clock::now()});
    queue_.Start(sent_.size() - 1, example.call);
  }

  void SendIfWanted() {
    const TimePoint now = Clock::now();
    if (!WaitUnlessStopped(now)) return;
    if (plan_.turns == 0) {
      Send(0);
    } else if (const auto turn = static_cast<std::size_t>((now - start_) / plan_.turn);
               turn < plan_.turns) {
      Send(turn);
    }
  }

  void Record(const client::Completion& completion) {
    const Sent& sent = sent_[completion.tag];
    report_.messages.push_back({sent.load, sent.time, completion.time, completion.status.ok()});
    if (completion.status.ok()) {
      report_.error_counts.AddComparison(
          CompareReply(body_, *sent.example, loads_.at(sent.load).tolerance));
    } else {
      report_.error_counts.AddFailure(completion.status);
    }
  }

  void SendSingly() {
    TimePoint due = start_;
    for (std::size_t turn = 0; turn < plan_.turns && WaitUnlessStopped(due); ++turn) {
      Send(turn);
      Record(queue_.Next(body_));
      due += plan_.turn;
    }
  }

  absl::Status SendBackToBack() {
    while (sent_.size() < kHeavyInFlight) Send(0);
    while (report_.messages.size() < sent_.size()) {
      const client::Completion completion = queue_.Next(body_);
      if (!completion.status.ok()) std::this_thread::sleep_for(kPauseAfterFailure);
      // The next message goes first, so that checking never leaves the device waiting.
      SendIfWanted();
      Record(completion);
      if (plan_.turns == 0 && report_.messages.size() == kHeavyInFlight) {
        if (std::ranges::none_of(report_.messages, &HeavyMessage::ok)) {
          return absl::UnavailableError(report_.error_counts.cause);
        }
        PrintFlowing(Clock::now());
      }
    }
    return absl::OkStatus();
  }

  HeavyPlan plan_;
  Loads loads_;
  client::CallQueue queue_;
  TimePoint start_;
  std::map<std::size_t, std::size_t> counts_;  // Of the messages sent, by load.
  std::vector<Sent> sent_;                     // By tag.
  std::string body_;
  HeavyReport report_;
};

}  // namespace

void AppendLoad(const Workload& load, std::string& file) {
  AppendBytesElement(Cat(load.tolerance), file);
  for (const Example& example : load.examples) {
    AppendBytesElement(*example.call.body, file);
    AppendBytesElement(example.answer, file);
  }
}

absl::Status RunHeavyLoop(const HeavyLoopOptions& options) {
  LANEWAY_ASSIGN_OR_RETURN(const HeavyPlan plan, ParseHeavyPlan(options.plan));
  absl::StatusOr<Loads> loads = ReadLoads(plan.loads);
  if (!loads.ok()) return WithContext(loads.status(), "the examples from `laneway bench`");
  LANEWAY_ASSIGN_OR_RETURN(const HeavyReport report,
                           HeavyLoop(options.target, plan, *std::move(loads)).Run());
  std::cout << kReportLine << FormatHeavyReport(report) << '\n' << std::flush;
  return absl::OkStatus();
}

}  // namespace laneway::bench

#include "client/bench/heavy_loop.h"

#include <unistd.h>

#include <iostream>
#include <sstream>
#include <thread>

#include "client/bench/workload.h"
#include "client/library/codec.h"
#include "client/library/transport.h"
#include "core/mapped_file.h"
#include "core/process.h"
#include "core/status.h"
#include "core/tensor.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

// A lane runs two at once, so one is always waiting and none is ever batched with another.
constexpr std::uint64_t kHeavyInFlight = 3;
constexpr std::chrono::minutes kHeavyDeadline{2};
constexpr std::chrono::milliseconds kPauseAfterFailure{10};

absl::StatusOr<std::vector<Example>> ReadExamples() {
  LANEWAY_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Share(kExamplesFd));
  LANEWAY_ASSIGN_OR_RETURN(const auto elements, SplitBytesElements(file.view()));
  LANEWAY_ASSIGN_OR_RETURN(client::RawCall call, client::InferCall({.deadline = kHeavyDeadline}));
  std::vector<Example> examples;
  for (std::size_t i = 0; i + 1 < elements.size(); i += 2) {
    call.body = std::make_shared<const std::string>(elements[i]);
    LANEWAY_ASSIGN_OR_RETURN(client::Reply answer, client::DecodeReply(elements[i + 1]));
    examples.push_back({.call = call, .outputs = std::move(answer.outputs)});
  }
  if (examples.empty()) return absl::InvalidArgumentError("there are none");
  return examples;
}

absl::StatusOr<double> CompareHeavyReply(const std::string& body, const Example& example,
                                         double tolerance) {
  LANEWAY_ASSIGN_OR_RETURN(const client::Reply reply, client::DecodeReply(body));
  return CompareOutputs(reply.outputs, example.outputs, tolerance);
}

}  // namespace

std::string FormatHeavyReport(const HeavyReport& report) {
  std::ostringstream line;
  line << report.completions.size();
  for (const TimePoint time : report.completions) line << ' ' << time.time_since_epoch().count();
  const Tally& tally = report.tally;
  line << ' ' << tally.failed << ' ' << tally.wrong << ' ' << tally.largest_error << ' '
       << tally.cause;
  return line.str();
}

absl::StatusOr<HeavyReport> ParseHeavyReport(const std::string& line) {
  std::istringstream fields(line);
  HeavyReport report;
  std::size_t count = 0;
  fields >> count;
  for (Clock::rep ticks = 0; report.completions.size() < count && fields >> ticks;) {
    report.completions.emplace_back(Clock::duration(ticks));
  }
  Tally& tally = report.tally;
  if (!(fields >> tally.failed >> tally.wrong >> tally.largest_error)) {
    return absl::InternalError(Cat("the heavy client reported ", Quote(line)));
  }
  std::getline(fields >> std::ws, tally.cause);
  return report;
}

absl::Status RunHeavyLoop(const HeavyLoopOptions& options) {
  const absl::StatusOr<std::vector<Example>> examples = ReadExamples();
  if (!examples.ok()) return WithContext(examples.status(), "the examples from `laneway bench`");
  const auto example = [&](std::uint64_t tag) -> const Example& {
    return (*examples)[tag % examples->size()];
  };

  client::CallQueue queue(client::Connect(options.target));
  std::uint64_t sent = 0;
  for (; sent < kHeavyInFlight; ++sent) queue.Start(sent, example(sent).call);
  HeavyReport report;
  std::string body;
  for (std::uint64_t answered = 1; answered <= sent; ++answered) {
    const client::Completion completion = queue.Next(body);
    if (!completion.status.ok()) std::this_thread::sleep_for(kPauseAfterFailure);
    // The next message goes first, so that checking never leaves the device waiting.
    if (!WaitReadable(STDIN_FILENO, Clock::now())) {
      queue.Start(sent, example(sent).call);
      ++sent;
    }
    if (completion.status.ok()) {
      report.completions.push_back(completion.time);
      report.tally.AddComparison(
          CompareHeavyReply(body, example(completion.tag), options.tolerance));
    } else {
      report.tally.AddFailure(completion.status);
    }
    if (answered == kHeavyInFlight) {
      if (report.completions.empty()) return absl::UnavailableError(report.tally.cause);
      std::cout << kFlowingLine << '\n' << std::flush;
    }
  }
  std::cout << kReportLine << FormatHeavyReport(report) << '\n' << std::flush;
  return absl::OkStatus();
}

}  // namespace laneway::bench

// The heavy client. It is a process of its own, because within one process gRPC would have the
// cheap driver's thread read and write these large messages.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "client/bench/check.h"
#include "core/clock.h"

namespace laneway::bench {

inline constexpr const char* kHeavyLoopCommand = "bench-heavy";

// A file of BYTES elements: each example's request, and then its right answer.
inline constexpr int kExamplesFd = 3;

// The lines that it prints begin with these.
inline constexpr const char* kFlowingLine = "flowing";
inline constexpr const char* kReportLine = "report ";

struct HeavyLoopOptions {
  std::string target;
  double tolerance = 0;
};

struct HeavyReport {
  std::vector<TimePoint> completions;  // Of the messages answered OK, in order.
  Tally tally;
};

// As one line.
std::string FormatHeavyReport(const HeavyReport& report);
absl::StatusOr<HeavyReport> ParseHeavyReport(const std::string& line);

// Keeps a few messages in flight, and says when they are flowing. Once stdin closes it waits for
// the last of them, and prints its report. Fails if none of the first messages is answered.
absl::Status RunHeavyLoop(const HeavyLoopOptions& options);

}  // namespace laneway::bench

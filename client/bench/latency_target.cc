#include "client/bench/latency_target.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "core/text.h"
#include "core/units.h"

namespace laneway::bench {

absl::StatusOr<Target> ParseTarget(std::string_view text) {
  constexpr double kMostTimesIdle = 1000;
  const std::string typed = absl::AsciiStrToLower(std::string(text));
  if (double times = 0; typed.ends_with('x') &&
                        absl::SimpleAtod(typed.substr(0, typed.size() - 1), &times) && times >= 1 &&
                        times <= kMostTimesIdle) {
    return Target{.amount = times, .times_idle = true};
  }
  if (const auto time = ParseDuration(typed); time.ok() && *time > Duration::zero()) {
    return Target{.amount = ToMicros(*time)};
  }
  return absl::InvalidArgumentError(
      Cat(Quote(text),
          " is neither a time such as 10ms, nor a multiple of the idle p99 from 1x to 1000x"));
}

}  // namespace laneway::bench

// A lane's `p99_target`, as it is typed.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>

namespace laneway::bench {

struct Target {
  double amount = 0;  // Microseconds, or a multiple.
  bool times_idle = false;

  [[nodiscard]] double Micros(double idle_p99) const {
    return times_idle ? amount * idle_p99 : amount;
  }
};

absl::StatusOr<Target> ParseTarget(std::string_view text);  // "10ms", "1.5x"

}  // namespace laneway::bench

// How fast and how long the benchmark measures.
#pragma once

#include <cstddef>
#include <string>

#include "client/bench/options.h"
#include "core/clock.h"

namespace laneway::bench {

struct Pace {
  double rate = 0;        // Cheap messages a second.
  std::size_t count = 0;  // Cheap messages in a loaded period.
  Duration cheap_warm_up{};
  Duration heavy_warm_up{};  // After the load's first replies.
  Duration heavy_alone{};    // One segment of a heavy load alone.
};

// `options` have been checked.
Pace ChoosePace(const Options& options, bool on_gpu, const std::string& cheap_handler);

}  // namespace laneway::bench

#include "client/bench/pace.h"

#include "core/units.h"

namespace laneway::bench {

Pace ChoosePace(const Options& options, bool on_gpu, const std::string& cheap_handler) {
  using std::chrono::milliseconds;
  constexpr std::size_t kQuickDivisor = 8;
  const bool torch = cheap_handler == "torch";
  Pace pace = torch ? Pace{.rate = 190, .count = 3'000} : Pace{.rate = 2'000, .count = 10'000};
  if (!on_gpu) pace = torch ? Pace{.rate = 10, .count = 200} : Pace{.rate = 200, .count = 1'000};
  if (options.quick) pace.count /= kQuickDivisor;
  if (options.count) pace.count = static_cast<std::size_t>(*options.count);
  pace.rate = options.rate.value_or(pace.rate);
  pace.cheap_warm_up = milliseconds(options.quick ? 100 : 200);
  // A GPU runs above its sustained clock for the first moments of a load, and `auto` takes longer
  // than that to give a load the whole device.
  pace.heavy_warm_up = milliseconds(Wants(options, Scenario::kQuiet) ? 1000 : 300);
  if (options.quick) pace.heavy_warm_up = {};
  if (options.warm_up) pace.heavy_warm_up = ParseDuration(*options.warm_up).value();
  pace.heavy_alone = milliseconds(options.quick ? 400 : 1000);
  return pace;
}

}  // namespace laneway::bench

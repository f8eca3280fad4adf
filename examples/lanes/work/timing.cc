#include "timing.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <thread>

namespace {

// A kernel's first launch loads it, which is slow and may wait for the whole GPU.
void WarmUp(Load& load) {
  load.Run();
  load.Verify();
}

}  // namespace

Repeater::Repeater(std::function<void()> body)
    : rate_(std::async(std::launch::async, [this, body = std::move(body)] {
        const Clock::time_point start = Clock::now();
        int calls = 0;
        do {
          body();
          ++calls;
        } while (!stopping_);
        return calls / Seconds(Clock::now() - start).count();
      })) {}

double Repeater::Stop() {
  stopping_ = true;
  return rate_.get();
}

double Percentile(std::vector<double> values, double percent) {
  std::sort(values.begin(), values.end());
  const double rank = std::ceil(percent * static_cast<double>(values.size()) / 100);
  return values.at(static_cast<std::size_t>(rank) - 1);
}

Latency TimeRequests(Request& request, Seconds period) {
  std::minstd_rand random;
  std::exponential_distribution<double> pause_us(1.0 / 300);
  std::vector<double> samples;
  Micros stalled{};
  const Clock::time_point start = Clock::now();
  do {
    // Spinning, since waking from a sleep takes longer than a request.
    const auto due = Clock::now() + Micros(pause_us(random));
    while (Clock::now() < due) continue;
    const Micros elapsed = request.Run();
    samples.push_back(elapsed.count());
    if (elapsed > Micros(200)) stalled += elapsed;
  } while (Clock::now() - start < period);
  const double stalled_share = stalled / (Clock::now() - start);
  return {samples.size(), Percentile(samples, 50), Percentile(samples, 99),
          Percentile(samples, 100), stalled_share};
}

double TimeLoad(Load& load, Seconds period) {
  WarmUp(load);
  Repeater heavy([&] { load.Run(); });
  std::this_thread::sleep_for(period);
  const double rate = heavy.Stop();
  load.Verify();
  return rate;
}

Together TimeTogether(Request& request, Load& load, Seconds period) {
  WarmUp(load);
  Repeater heavy([&] { load.Run(); });
  const Latency latency = TimeRequests(request, period);
  const double rate = heavy.Stop();
  load.Verify();
  return {latency, rate};
}

int RunBounded(const std::function<void()>& body) {
  alarm(120);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

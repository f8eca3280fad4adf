// Measures the cheap work and the heavy work, apart and together.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <vector>

#include "load.h"
#include "request.h"

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Micros = std::chrono::duration<double, std::micro>;

// Calls a function over and over on a thread of its own, at least once.
class Repeater {
 public:
  explicit Repeater(std::function<void()> body);
  ~Repeater() { stopping_ = true; }

  // Waits for the call in progress, and gives the calls per second. Rethrows the function's error.
  double Stop();

 private:
  std::atomic<bool> stopping_ = false;
  std::future<double> rate_;  // Its destructor waits for the thread.
};

struct Latency {
  std::size_t requests = 0;
  double p50_us = 0;
  double p99_us = 0;
  double max_us = 0;
  // The share of the time that went on requests of over 200 us. Requests are sent one at a time, so
  // a long stall is a single sample, which a percentile can miss.
  double stalled = 0;
};

// The nearest rank; `values` must not be empty.
double Percentile(std::vector<double> values, double percent);

// Sends requests one at a time, with random pauses of 300 us on average.
Latency TimeRequests(Request& request, Seconds period);

// Jobs per second, with nothing beside them. Checks the results.
double TimeLoad(Load& load, Seconds period);

struct Together {
  Latency latency;
  double jobs_per_second = 0;
};

// Times requests on this thread while another runs the load. Checks the results of both.
Together TimeTogether(Request& request, Load& load, Seconds period);

// Runs a program's body, and gives its exit status. An exception is printed, and a body that is
// still running after two minutes ends the process.
int RunBounded(const std::function<void()>& body);

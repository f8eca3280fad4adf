// What a run has measured. Latencies are in microseconds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "laneway/client/server_status.h"
#include "tools/bench/cheap_driver.h"
#include "tools/bench/heavy_driver.h"
#include "tools/bench/load_profile.h"
#include "tools/bench/mode.h"

namespace laneway::bench {

// A load that leaves more of the device free than this proves nothing about isolation.
inline constexpr double kMinBusy = 0.9;

// One heavy load on the baseline, with no cheap traffic, pooled over the run.
struct HeavyAlone {
  std::string inputs;
  Rate messages;
  Rate busy;  // Seconds of device time.
  ErrorCounts error_counts;
  bool host_only = false;
  bool outside = false;      // A program, whose messages are its steps.
  std::vector<double> solo;  // The times of single messages, each after a pause.

  [[nodiscard]] bool TooLight() const {
    return !host_only && !outside && busy.PerSecond() < kMinBusy;
  }
};

// One heavy load in one mode, and the cheap model beside it, if it was.
struct LoadedPeriod {
  Mode mode;
  std::string heavy_model;
  EffectiveSetting in_force;  // At the end.
  CheapSamples cheap;
  HeavySamples heavy;

  [[nodiscard]] ErrorCounts Errors() const {
    return ErrorCounts(cheap.error_counts) += heavy.error_counts;
  }
};

// The cheap model, and a bare echo of its payload, each as fast as it will go.
struct Saturation {
  int connections = 0;
  int in_flight = 0;  // Over all of them.
  Rate cheap;
  Rate bare;               // Empty if the run had none.
  double client_busy = 0;  // The most of a core that one of the client's threads used.
  ErrorCounts error_counts;
};

struct SparseRun {
  double rate = 0;
  CheapSamples cheap;
};

// Single heavy messages of rotating kinds, in a stream of cheap ones.
struct RareRun {
  struct Kind {
    std::string model;
    std::vector<double> times;        // Of its messages; kNever for one that failed.
    std::vector<double> overlapping;  // The cheap messages in flight with one of them.
  };

  Mode mode;
  Duration every{};
  std::vector<Kind> kinds;
  std::vector<double> overlapping;  // With any kind.
  ErrorCounts error_counts;
};

// A back-to-back heavy load that changes kind, beside a stream of cheap messages.
struct ChangingRun {
  struct Change {
    std::string from;  // Empty for the first.
    std::string to;
    std::vector<double> early;  // The cheap messages in the first half of its turn.
    std::vector<double> later;
  };

  Mode mode;
  Duration turn{};
  std::vector<Change> changes;
  ErrorCounts error_counts;
};

struct Results {
  client::DeviceStatus device;
  std::optional<std::string> target_isolation;  // Set if the run drove a server of the user's.
  std::optional<std::string> p99_target;        // Set if the servers were given one.
  bool quick = false;
  bool polling = false;  // Whether the cheap driver polled for replies.
  LoadProfile profile;
  std::string cheap_model;
  std::string cheap_inputs;
  bool cheap_mixed = false;
  CheapSamples idle;                        // Empty if no scenario needed it.
  CheapSamples floor;                       // Likewise.
  std::map<std::string, HeavyAlone> alone;  // By model.
  std::vector<LoadedPeriod> loaded;         // The steady scenario.
  std::optional<Saturation> saturated;
  std::optional<SparseRun> sparse;
  std::vector<RareRun> rare;
  std::vector<ChangingRun> changing;
  std::vector<LoadedPeriod> quiet;

  // Whether no scenario has a result.
  [[nodiscard]] bool empty() const {
    return loaded.empty() && !saturated && !sparse && rare.empty() && changing.empty() &&
           quiet.empty() && idle.latency.empty();
  }

  // Of all that was measured on the baseline and the floors.
  [[nodiscard]] ErrorCounts UnloadedErrors() const {
    ErrorCounts total = ErrorCounts(idle.error_counts) += floor.error_counts;
    for (const auto& [model, load] : alone) total += load.error_counts;
    if (saturated) total += saturated->error_counts;
    if (sparse) total += sparse->cheap.error_counts;
    return total;
  }

  [[nodiscard]] ErrorCounts Errors() const {
    ErrorCounts total = UnloadedErrors();
    for (const LoadedPeriod& period : loaded) total += period.Errors();
    for (const RareRun& run : rare) total += run.error_counts;
    for (const ChangingRun& run : changing) total += run.error_counts;
    for (const LoadedPeriod& period : quiet) total += period.Errors();
    return total;
  }

  [[nodiscard]] double IdleP99() const { return PercentilesOf(idle.latency).p99; }

  [[nodiscard]] double HeavyKept(const LoadedPeriod& period) const {
    return period.heavy.messages.PerSecond() / alone.at(period.heavy_model).messages.PerSecond();
  }
};

}  // namespace laneway::bench

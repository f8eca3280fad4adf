// What a run has measured.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/bench/cheap_driver.h"
#include "client/bench/heavy_driver.h"
#include "client/bench/options.h"
#include "laneway/client/server_status.h"

namespace laneway::bench {

// A load that leaves more of the device free than this proves nothing about isolation.
inline constexpr double kLeastBusy = 0.9;

// One heavy load alone, pooled over the run.
struct HeavyAlone {
  std::string inputs;
  Rate messages;
  Rate busy;  // Seconds of device time.
  Tally tally;

  [[nodiscard]] bool TooLight() const { return busy.PerSecond() < kLeastBusy; }
};

// The cheap model beside one heavy load, in one mode.
struct LoadedPeriod {
  std::string isolation;
  std::string isolation_in_force;
  std::string heavy_model;
  int bulk_sms = 0;  // What the load's lane was granted, or its grid limit if that is less.
  CheapSamples cheap;
  HeavySamples heavy;

  [[nodiscard]] Tally Errors() const { return Tally(cheap.tally) += heavy.tally; }
};

struct Results {
  client::DeviceStatus device;
  std::optional<std::string> target_isolation;  // Set if the run drove a server of the user's.
  bool quick = false;
  bool polling = false;  // Whether the cheap driver did.
  Pace pace;
  std::string cheap_model;
  std::string cheap_inputs;
  CheapSamples idle;
  CheapSamples floor;                       // Empty if the run had none.
  std::map<std::string, HeavyAlone> alone;  // By model.
  std::vector<LoadedPeriod> loaded;

  // Of idle, the floor and the heavy loads alone.
  [[nodiscard]] Tally UnloadedErrors() const {
    Tally total = Tally(idle.tally) += floor.tally;
    for (const auto& [model, load] : alone) total += load.tally;
    return total;
  }

  [[nodiscard]] Tally Errors() const {
    Tally total = UnloadedErrors();
    for (const LoadedPeriod& period : loaded) total += period.Errors();
    return total;
  }

  [[nodiscard]] double HeavyKept(const LoadedPeriod& period) const {
    return period.heavy.messages.PerSecond() / alone.at(period.heavy_model).messages.PerSecond();
  }
};

}  // namespace laneway::bench

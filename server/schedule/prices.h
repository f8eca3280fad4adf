// What one kind of heavy message costs under each setting, as measured or else as guessed.
#pragma once

#include <vector>

#include "core/clock.h"
#include "server/schedule/pace.h"

namespace laneway {

struct Setting {
  bool operator==(const Setting&) const = default;

  bool whole = false;  // On every SM, not just the lane's usual ones.
  bool gate = true;
  bool apart = false;  // The first lane keeps to its own SMs meanwhile.
  int slices = 1;
};

// One batch of the kind, or one slice, scaled up to its whole message.
struct Work {
  double seconds_per_byte = 0;  // Running, not paused.
  Duration running{};
  double paused_share = 0;
  Duration longest_stretch{};  // Not scaled. 0 where gates are so close that slices cannot help.
};

class Prices {
 public:
  static constexpr double kGuessedSlicingCost = 1.03;  // For each doubling.

  // `whole` is the whole device's SMs over the lane's.
  explicit Prices(double whole) : whole_(whole) {}

  // It is now in force, as the default one is at first.
  void Begin(const Setting& setting);
  // `took` is the running time of the batch itself.
  void Record(const Setting& setting, const Work& work, Duration took);

  [[nodiscard]] bool empty() const { return timings_.empty(); }
  [[nodiscard]] bool Knows(const Setting& setting) const;
  // As measured, or else scaled from the likest setting that has been. There must be one.
  [[nodiscard]] Work Expected(const Setting& setting) const;

 private:
  struct Timing {
    Setting setting;
    Work work;
    bool steady = false;  // Whether it was in force for long enough to have a steady pace.
  };

  [[nodiscard]] const Timing& Likest(const Setting& to, bool steady) const;
  [[nodiscard]] double GuessedScale(const Setting& from, const Setting& to) const;

  double whole_;
  std::vector<Timing> timings_;
  Setting in_force_;
  Pace pace_;  // Of that setting, since it began.
};

}  // namespace laneway

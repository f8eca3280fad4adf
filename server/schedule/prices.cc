#include "server/schedule/prices.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace laneway {
namespace {

// From the clock's highest to its lowest.
constexpr double kAnotherWork = Pace::kClockSwing * Pace::kClockSwing;

double Doublings(const Setting& from, const Setting& to) {
  return std::log2(1.0 * to.slices / from.slices);
}

}  // namespace

void Prices::Begin(const Setting& setting) {
  in_force_ = setting;
  pace_ = {};
}

void Prices::Record(const Setting& setting, const Work& work, Duration took) {
  if (!Knows(setting)) timings_.push_back({setting, work});
  Timing& own = *std::ranges::find(timings_, setting, &Timing::setting);
  own.work.running += (work.running - own.work.running) / 4;
  own.work.paused_share += (work.paused_share - own.work.paused_share) / 16;
  own.work.longest_stretch += (work.longest_stretch - own.work.longest_stretch) / 4;
  if (setting != in_force_) return;

  const bool was_steady = pace_.steady();
  pace_.Add(work.seconds_per_byte, took);
  const double change = pace_.seconds_per_byte() / own.work.seconds_per_byte;
  if (was_steady) {
    // Once a setting has its price, a change is in the work or the card, and so in them all.
    for (Timing& timing : timings_) timing.work.seconds_per_byte *= change;
  } else if (std::max(change, 1 / change) > kAnotherWork) {
    // There is no telling which of the other timings came before the change.
    timings_ = {{setting, own.work}};
    timings_.front().work.seconds_per_byte = pace_.seconds_per_byte();
  } else if (pace_.steady() || !own.steady) {
    own.work.seconds_per_byte = pace_.seconds_per_byte();
    own.steady = pace_.steady();
  }
}

bool Prices::Knows(const Setting& setting) const {
  return std::ranges::count(timings_, setting, &Timing::setting) != 0;
}

// With `steady` and no such timing, it is the first.
const Prices::Timing& Prices::Likest(const Setting& to, bool steady) const {
  const Timing& likest = *std::ranges::min_element(timings_, {}, [&](const Timing& other) {
    const Setting& from = other.setting;
    return std::tuple(steady && !other.steady, std::abs(Doublings(from, to)),
                      from.whole != to.whole, from != to);
  });
  return steady && !likest.steady ? timings_.front() : likest;
}

double Prices::GuessedScale(const Setting& from, const Setting& to) const {
  const double sms = from.whole == to.whole ? 1 : std::pow(whole_, to.whole ? -1 : 1);
  return sms * std::pow(kGuessedSlicingCost, Doublings(from, to));
}

Work Prices::Expected(const Setting& setting) const {
  const Timing& likest = Likest(setting, false);
  Work work = likest.work;
  // A brief timing counts only as far as a swing of the clock cannot explain it.
  const Timing& sure = Likest(likest.setting, true);
  work.seconds_per_byte = std::clamp(
      sure.work.seconds_per_byte * GuessedScale(sure.setting, likest.setting),
      work.seconds_per_byte / Pace::kClockSwing, work.seconds_per_byte * Pace::kClockSwing);
  const double scale = GuessedScale(likest.setting, setting);
  work.seconds_per_byte *= scale;
  work.running = Scaled(work.running, scale);
  work.longest_stretch =
      Scaled(work.longest_stretch, scale * likest.setting.slices / setting.slices);
  return work;
}

}  // namespace laneway

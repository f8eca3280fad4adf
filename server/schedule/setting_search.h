// Finds the setting for one kind of heavy message: one model in one lane, at about one size.
// docs/auto.md gives the rules in prose.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/clock.h"
#include "server/schedule/prices.h"

namespace laneway {

// Why a setting is in force.
enum class Reason : std::uint8_t {
  kNew,
  kCheaper,
  kMissed,
  kUnsure,
  kTooSlow,
  kNearest,
  kMetAgain
};
inline constexpr std::array kReasonNames = {"new",      "cheaper", "missed",   "unsure",
                                            "too_slow", "nearest", "met_again"};
inline constexpr std::array kReasonTexts = {
    "it is the safest, and this work is new",
    "it keeps more throughput, and should meet the target",
    "the one before missed the target",
    "the one before might miss the target now",
    "the one before slowed the work too much",
    "no setting meets the target, and this one comes nearest",
    "it no longer makes urgent messages late"};

// What the worker has prepared for the kind.
struct Prepared {
  std::optional<double> whole;  // The whole device's SMs over the lane's, if it can have them.
  bool apart = false;
  bool ungated = true;  // Whether every lane that its gates serve has a target to judge it by.
  int most_slices = 1;
};

// What the more urgent lanes need now.
struct Demand {
  Duration allowance{};    // The delay that 99 in 100 of their messages must stay within.
  Duration device_time{};  // Of one of those messages, alone.
  double rate = 0;         // Their messages a second.
  double slowest = 1;      // The most that slices may slow the work.
};

// How long after the idle p99 an urgent message came.
struct Lateness {
  Duration actual{};
  Duration if_doubled{};  // With twice its delay, as half as many slices could give it.
};

class SettingSearch {
 public:
  explicit SettingSearch(const Prepared& prepared);

  // For the kind's next message. `backlog` says that another is waiting: only then is throughput
  // worth a trial that may delay urgent messages.
  const Setting& Choose(const Demand& demand, bool backlog, TimePoint now);

  void RecordWork(const Setting& setting, const Work& work, Duration took) {
    prices_.Record(setting, work, took);
  }
  // An urgent message ran beside the kind.
  void RecordLateness(const Setting& setting, Lateness lateness, Duration allowance, TimePoint now);

  [[nodiscard]] const Setting& setting() const { return entries_[current_].setting; }
  [[nodiscard]] Reason reason() const { return reason_; }
  // Whether every setting that could help has missed the target.
  [[nodiscard]] bool unreachable() const { return reason_ == Reason::kNearest; }
  // Rises whenever the setting or the reason changes.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }

 private:
  struct Entry {
    Setting setting;
    double suspicion = 0;  // Rises with each late message, and drains with each other.
    int clean = 0;         // Messages since it last failed.
    double seen = 0;       // These four fade, so that recent messages count most.
    double late = 0;
    double close = 0;  // Late, had their delay been doubled.
    double overrun_seconds = 0;
    int failures = 0;
    TimePoint retry_at;
    Duration judged_by{};  // The allowance when it last failed or passed.

    [[nodiscard]] double harm() const { return overrun_seconds / seen; }
  };

  Entry& EntryOf(const Setting& setting);
  [[nodiscard]] bool Failed(const Entry& entry) const;
  [[nodiscard]] bool Proven(const Entry& entry) const;
  [[nodiscard]] bool HasHeadroom() const;
  [[nodiscard]] double Cost(const Entry& entry) const;
  [[nodiscard]] bool Affordable(const Entry& entry) const;
  [[nodiscard]] bool Promising(const Entry& entry, bool may_try) const;
  [[nodiscard]] bool Eligible(const Entry& entry, bool may_try) const;
  void ForgetIfUrgentWorkChanged();
  void MakeDo();
  void Move(const Entry& to, Reason reason);

  bool may_be_whole_;
  Prices prices_;
  std::vector<Entry> entries_;  // Safest first.
  std::size_t current_ = 0;
  Reason reason_ = Reason::kNew;
  std::uint64_t changes_ = 0;
  Demand demand_;  // As of the last Choose, like now_.
  TimePoint now_;
  Demand judged_beside_;
  TimePoint since_;
  Duration dwell_;  // The least time between moves that only gain throughput. It doubles with each.
};

}  // namespace laneway

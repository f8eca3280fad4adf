#include "server/schedule/setting_search.h"

#include <algorithm>

namespace laneway {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::minutes;
using std::chrono::seconds;

// A setting fails when late messages run four ahead of this share of all messages. So one that is
// late 10% of the time fails within some 50, and one at 0.3% almost never.
constexpr double kLateShare = 0.012;
constexpr double kFailingSuspicion = 4;
constexpr int kMessagesToProve = 300;
constexpr int kMessagesForHeadroom = 100;
constexpr int kMessagesRemembered = 2000;

constexpr Duration kFirstRetry = seconds(30);  // It doubles with each failure, up to 16 minutes.
constexpr Duration kFirstDwell = milliseconds(400);
constexpr Duration kLongestDwell = minutes(1);
constexpr double kWorthAMove = 1.025;
static_assert(Prices::kGuessedSlicingCost > kWorthAMove, "or fewer slices would never be measured");
constexpr double kLeastGainOfSms = 1.03;  // So it is worth a move.
constexpr double kWorthHaste = 1.2;

constexpr double kLeastRate = 5;     // With less traffic, a trial would go unjudged for too long.
constexpr double kMostExposed = 20;  // Urgent messages beside a trial, before it can be ended.
constexpr Duration kShortestSlice = microseconds(500);  // The host must keep ahead of the slices.

bool AtLeastAsSafe(const Setting& a, const Setting& b) {
  return (!a.whole || b.whole) && a.gate >= b.gate && a.apart >= b.apart && a.slices >= b.slices;
}

}  // namespace

SettingSearch::SettingSearch(const Prepared& prepared)
    : may_be_whole_(prepared.whole.has_value()),
      prices_(prepared.whole.value_or(1)),
      dwell_(kFirstDwell) {
  for (const bool whole : {false, true}) {
    if (whole && !prepared.whole) continue;
    for (int slices = 1; slices <= prepared.most_slices; slices *= 2) {
      entries_.push_back({.setting = {.whole = whole, .slices = slices}});
    }
    if (prepared.ungated) entries_.push_back({.setting = {.whole = whole, .gate = false}});
  }
  if (prepared.apart) entries_.push_back({.setting = {.apart = true}});
}

SettingSearch::Entry& SettingSearch::EntryOf(const Setting& setting) {
  return *std::ranges::find(entries_, setting, &Entry::setting);
}

void SettingSearch::RecordLateness(const Setting& setting, Lateness lateness, Duration allowance,
                                   TimePoint now) {
  Entry& entry = EntryOf(setting);
  const bool late = lateness.actual > allowance;
  constexpr double kKept = 1 - (1.0 / kMessagesRemembered);
  entry.seen = (entry.seen * kKept) + 1;
  entry.late = (entry.late * kKept) + (late ? 1 : 0);
  entry.close = (entry.close * kKept) + (lateness.if_doubled > allowance ? 1 : 0);
  entry.overrun_seconds =
      (entry.overrun_seconds * kKept) + (late ? ToSeconds(lateness.actual - allowance) : 0);
  entry.suspicion = std::max(0.0, entry.suspicion + (late ? 1 : 0) - kLateShare);
  if (entry.suspicion >= kFailingSuspicion) {
    if (now >= entry.retry_at) entry.failures = std::min(entry.failures + 1, 6);
    entry.retry_at = now + (kFirstRetry * (1 << (entry.failures - 1)));
    entry.judged_by = allowance;
    entry.suspicion = 0;
    entry.clean = 0;
    return;
  }
  if (entry.clean == kMessagesRemembered) return;
  if (++entry.clean % kMessagesToProve == 0 && entry.suspicion < 1) {
    // One that stayed in force for want of a better is cleared once it has long been on time.
    if (entry.clean >= kMessagesRemembered / 2) entry.retry_at = {};
    if (now >= entry.retry_at) entry.judged_by = allowance;
  }
}

// A verdict lapses when the allowance is no longer like the one that it was reached under.
bool SettingSearch::Failed(const Entry& entry) const {
  return now_ < entry.retry_at && demand_.allowance < Scaled(entry.judged_by, 1.5);
}

bool SettingSearch::Proven(const Entry& entry) const {
  return entry.clean >= kMessagesToProve && entry.judged_by != Duration::zero() &&
         2 * demand_.allowance > entry.judged_by;
}

bool SettingSearch::HasHeadroom() const {
  const Entry& current = entries_[current_];
  return current.clean >= kMessagesForHeadroom && current.close <= 2 * kLateShare * current.seen;
}

// Pauses follow the urgent traffic, so only those of the setting in force are up to date.
double SettingSearch::Cost(const Entry& entry) const {
  const Entry& current = entries_[current_];
  const double paused = current.setting.gate ? prices_.Expected(current.setting).paused_share
                                             : demand_.rate * ToSeconds(demand_.device_time) + 0.02;
  double work = prices_.Expected(entry.setting).seconds_per_byte;
  // More SMs are never slower. They can measure so, since they come later, on a hotter card.
  if (entry.setting.whole) {
    const Work confined = prices_.Expected({.slices = entry.setting.slices});
    work = std::min(work, confined.seconds_per_byte / kLeastGainOfSms);
  }
  return work / (entry.setting.gate ? 1 - std::min(paused, 0.99) : 1);
}

bool SettingSearch::Affordable(const Entry& entry) const {
  if (entry.setting.slices == 1) return true;
  const Work work = prices_.Expected(entry.setting);
  const Work unsliced = prices_.Expected({.whole = may_be_whole_});
  return work.running / entry.setting.slices >= kShortestSlice &&
         work.seconds_per_byte <= demand_.slowest * unsliced.seconds_per_byte;
}

// Whether there is reason to expect that it meets the target.
bool SettingSearch::Promising(const Entry& entry, bool may_try) const {
  const Setting& setting = entry.setting;
  const Duration allowance = demand_.allowance;
  const Work work = prices_.Expected(entry.setting);
  const bool in_force = setting == this->setting();
  const Entry& usual = entries_.front();
  const Duration overrun = FromSeconds(usual.overrun_seconds / std::max(usual.late, 1.0));
  if (Proven(entry)) return true;
  // Urgent work that is starved where it lands is late by far more than its own time.
  if (setting.apart) {
    return in_force || (Failed(usual) && overrun > 4 * (demand_.device_time + allowance));
  }
  // Slices shorten the wait for a gate, and do nothing else.
  if (setting.slices > 1 && work.longest_stretch * setting.slices * 2 < allowance) return false;
  if (setting.gate && !setting.whole) {
    // Behind a fence they help only a message that is still running when a gate comes.
    return setting.slices == 1 || in_force ||
           work.longest_stretch <= demand_.device_time + allowance + overrun;
  }
  // On the whole device an urgent message waits for the next gate, and may queue behind another.
  if (setting.gate && 2 * work.longest_stretch <= allowance) return true;
  // The rest are trials, which only urgent traffic can judge.
  if (demand_.rate < kLeastRate) return false;
  if (in_force) return true;  // It awaits its verdict.
  if (!may_try) return false;
  // With no gate, it runs a few times slower on the SMs left to it, or waits at each kernel.
  if (!setting.gate) {
    const Duration slowed = setting.whole ? 4 * work.longest_stretch : 2 * demand_.device_time;
    return slowed <= allowance && ToSeconds(slowed) * demand_.rate <= 0.5;
  }
  if (2 * ToSeconds(work.running) * demand_.rate > kMostExposed) return false;
  // The gate closes before its launch. And priority lets it in sooner, if blocks are short.
  return work.longest_stretch <= Scaled(allowance, HasHeadroom() ? 8 : 1.5);
}

bool SettingSearch::Eligible(const Entry& entry, bool may_try) const {
  const auto rules_out = [&](const Entry& other) {
    return Failed(other) && AtLeastAsSafe(other.setting, entry.setting) &&
           (&other == &entry || !Proven(entry));
  };
  return std::ranges::none_of(entries_, rules_out) && Affordable(entry) &&
         Promising(entry, may_try);
}

// Verdicts hold for the urgent work that they were reached beside. Its device time alone varies
// with the mix, and its allowance alone with the host, but both change when the work is another.
void SettingSearch::ForgetIfUrgentWorkChanged() {
  const auto alike = [](Duration a, Duration b) { return a / 2 <= b && b / 2 <= a; };
  if (alike(demand_.device_time, judged_beside_.device_time)) {
    judged_beside_.allowance = demand_.allowance;
  } else if (!alike(demand_.allowance, judged_beside_.allowance)) {
    judged_beside_ = demand_;
    for (Entry& entry : entries_) entry = {.setting = entry.setting};
    dwell_ = kFirstDwell;
    if (current_ != 0 || unreachable()) Move(entries_.front(), Reason::kUnsure);
  }
}

const Setting& SettingSearch::Choose(const Demand& demand, bool backlog, TimePoint now) {
  // Only a change of load, not the passing of time, makes moves quick again.
  if ((demand.rate < kLeastRate) != (demand_.rate < kLeastRate)) dwell_ = kFirstDwell;
  demand_ = demand;
  now_ = now;
  ForgetIfUrgentWorkChanged();
  if (prices_.empty()) return setting();
  const Entry& current = entries_[current_];
  const bool holds = Eligible(current, true);
  const Entry* best = holds ? &current : nullptr;
  // While urgent messages flow, slices are given up one halving at a time.
  const int fewest =
      !holds || demand.rate < kLeastRate ? 1 : setting().slices / (HasHeadroom() ? 2 : 1);
  for (const Entry& entry : entries_) {
    if (entry.setting.slices < fewest || !Eligible(entry, backlog)) continue;
    if (best == nullptr || Cost(entry) * kWorthAMove < Cost(*best)) best = &entry;
  }
  if (best == nullptr) {
    MakeDo();
  } else if (!holds) {
    const Reason unfailed = Affordable(current) ? Reason::kUnsure : Reason::kTooSlow;
    Move(*best, Failed(current) ? Reason::kMissed : unfailed);
  } else if (best != &current && prices_.Knows(current.setting) &&
             (now - since_ >= dwell_ || Cost(current) > kWorthHaste * Cost(*best))) {
    dwell_ = std::min(2 * dwell_, kLongestDwell);
    Move(*best, Reason::kCheaper);
  } else if (unreachable()) {
    Move(current, Reason::kMetAgain);
  }
  return setting();
}

// No setting meets the target. One that costs more must at least halve the lateness.
void SettingSearch::MakeDo() {
  const Entry& current = entries_[current_];
  const Entry* best = Affordable(current) && current.seen > 0 ? &current : &entries_.front();
  if (!unreachable() || now_ - since_ >= dwell_) {
    for (const Entry& entry : entries_) {
      if (entry.seen == 0 || !Affordable(entry)) continue;
      const bool cheaper = Cost(entry) * kWorthAMove < Cost(*best);
      if (entry.harm() < best->harm() * (cheaper ? 1.25 : 0.5)) best = &entry;
    }
  }
  if (unreachable() && best == &current) return;
  dwell_ = std::min(2 * dwell_, kLongestDwell);
  Move(*best, Reason::kNearest);
}

void SettingSearch::Move(const Entry& to, Reason reason) {
  current_ = static_cast<std::size_t>(&to - entries_.data());
  reason_ = reason;
  since_ = now_;
  prices_.Begin(to.setting);
  ++changes_;
}

}  // namespace laneway

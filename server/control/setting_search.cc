#include "server/control/setting_search.h"

#include <algorithm>
#include "server/control/constants.h"

namespace laneway {
namespace {

bool AtLeastAsSafe(const Setting& a, const Setting& b) {
  const auto looseness = [](const Setting& each) { return std::pair(each.whole, each.clamp); };
  return looseness(a) <= looseness(b) && a.gate >= b.gate && a.apart >= b.apart &&
         a.slices >= b.slices;
}

}  // namespace

SettingSearch::SettingSearch(const Prepared& prepared)
    : may_be_whole_(prepared.whole.has_value()),
      costs_(prepared.whole.value_or(1)),
      dwell_(ControlConstants::kFirstDwell) {
  for (const auto& [whole, clamp] : {std::pair(false, false), {false, true}, {true, false}}) {
    if ((whole && !prepared.whole) || (clamp && !prepared.clamp)) continue;
    for (int slices = 1; slices <= prepared.most_slices; slices *= 2) {
      entries_.push_back({.setting = {.whole = whole, .slices = slices, .clamp = clamp}});
    }
    if (prepared.ungated)
      entries_.push_back({.setting = {.whole = whole, .gate = false, .clamp = clamp}});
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
  constexpr double kKept = 1 - (1.0 / ControlConstants::kMessagesRemembered);
  entry.seen = (entry.seen * kKept) + 1;
  entry.late = (entry.late * kKept) + (late ? 1 : 0);
  entry.nearly_late = (entry.nearly_late * kKept) + (lateness.if_doubled > allowance ? 1 : 0);
  entry.overrun_seconds =
      (entry.overrun_seconds * kKept) + (late ? ToSeconds(lateness.actual - allowance) : 0);
  entry.excess_late =
      std::max(0.0, entry.excess_late + (late ? 1 : 0) - ControlConstants::kLateShare);
  if (entry.excess_late >= ControlConstants::kExcessLateToFail) {
    if (now >= entry.retry_at) entry.failures = std::min(entry.failures + 1, 6);
    entry.retry_at = now + (ControlConstants::kFirstRetry * (1 << (entry.failures - 1)));
    entry.judged_by = allowance;
    entry.excess_late = 0;
    entry.since_failure = 0;
    return;
  }
  if (entry.since_failure == ControlConstants::kMessagesRemembered) return;
  if (++entry.since_failure % ControlConstants::kMessagesToProve == 0 && entry.excess_late < 1) {
    // A failed setting may stay in force because no other is better. Its failure is cleared once
    // messages have long been on time.
    if (entry.since_failure >= ControlConstants::kMessagesRemembered / 2) entry.retry_at = {};
    if (now >= entry.retry_at) entry.judged_by = allowance;
  }
}

// A pass or a failure lapses when the allowance has moved far from the allowance it was judged by.
bool SettingSearch::Failed(const Entry& entry) const {
  return now_ < entry.retry_at && demand_.allowance < Scaled(entry.judged_by, 1.5);
}

bool SettingSearch::Proven(const Entry& entry) const {
  return entry.since_failure >= ControlConstants::kMessagesToProve &&
         entry.judged_by != Duration::zero() && 2 * demand_.allowance > entry.judged_by;
}

bool SettingSearch::HasHeadroom() const {
  const Entry& current = entries_[current_];
  return current.since_failure >= ControlConstants::kMessagesForHeadroom &&
         current.nearly_late <= 2 * ControlConstants::kLateShare * current.seen;
}

// Pauses depend on the urgent traffic, so only the current setting's paused share is up to date.
double SettingSearch::Cost(const Entry& entry) const {
  const Entry& current = entries_[current_];
  const double paused = current.setting.gate ? costs_.Expected(current.setting).paused_share
                                             : demand_.rate * ToSeconds(demand_.device_time) + 0.02;
  double work = costs_.Expected(entry.setting).seconds_per_byte;
  // More SMs are never slower. They can measure slower, because whole-device settings are tried
  // later, when the card is hotter.
  if (entry.setting.whole) {
    const Work confined =
        costs_.Expected({.slices = entry.setting.slices, .clamp = current.setting.clamp});
    work = std::min(work, confined.seconds_per_byte / ControlConstants::kMinGainOfSms);
  }
  return work / (entry.setting.gate ? 1 - std::min(paused, 0.99) : 1);
}

bool SettingSearch::Affordable(const Entry& entry) const {
  if (entry.setting.slices == 1) return true;
  const Work work = costs_.Expected(entry.setting);
  const Work unsliced = costs_.Expected({.whole = may_be_whole_});
  return work.running / entry.setting.slices >= ControlConstants::kMinSlice &&
         work.seconds_per_byte <= demand_.slowest * unsliced.seconds_per_byte;
}

// Whether there is reason to expect that the setting meets the target.
bool SettingSearch::Promising(const Entry& entry, bool may_try) const {
  const Setting& setting = entry.setting;
  const Duration allowance = demand_.allowance;
  const Work work = costs_.Expected(entry.setting);
  const bool in_force = setting == this->setting();
  const Entry& safest = entries_.front();
  const Duration overrun = FromSeconds(safest.overrun_seconds / std::max(safest.late, 1.0));
  if (Proven(entry)) return true;
  // Keeping the lanes apart helps only if heavy work starves urgent work on the SMs that they
  // share. The sign is that urgent messages are late by far more than their device time.
  if (setting.apart) {
    return in_force || (Failed(safest) && overrun > 4 * (demand_.device_time + allowance));
  }
  // A clamp is judged against the fence's speed, so that must be known first.
  if (setting.clamp && !this->setting().clamp && !costs_.KnowsFence()) return false;
  // Slices shorten the wait for a gate, and do nothing else.
  if (setting.slices > 1 && work.longest_stretch * setting.slices * 2 < allowance) return false;
  if (setting.gate && !setting.whole) {
    // Behind a fence, slices help only an urgent message that is still running when the heavy work
    // reaches a gate.
    return setting.slices == 1 || in_force ||
           work.longest_stretch <= demand_.device_time + allowance + overrun;
  }
  // On the whole device an urgent message waits for the next gate, and may queue behind another.
  // Pieces were cut for that wait, and fill their waves on the whole device better than in a fence.
  const Duration longest_allowed = work.cut ? 2 * allowance : allowance / 2;
  if (setting.gate && work.longest_stretch <= longest_allowed) return true;
  // The rest are trials, which only urgent traffic can judge.
  if (demand_.rate < ControlConstants::kMinRate) return false;
  if (in_force) return true;  // Its trial is still under way.
  if (!may_try) return false;
  // With no gate, an urgent message runs a few times slower on the SMs left to it, or waits for
  // heavy work before each of its kernels.
  if (!setting.gate) {
    const Duration slowed = setting.whole ? 4 * work.longest_stretch : 2 * demand_.device_time;
    return slowed <= allowance && ToSeconds(slowed) * demand_.rate <= 0.5;
  }
  if (2 * ToSeconds(work.running) * demand_.rate > ControlConstants::kMaxMessagesAtRisk)
    return false;
  // A stretch may exceed the allowance, because the gate closes before the urgent message is
  // launched, and stream priority lets that message in sooner if the heavy blocks are short.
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

// Passes and failures hold only for the urgent work that they were measured beside. A new mix of
// messages changes only the device time, and a busier host only the allowance. If both have
// changed, the urgent work is different, and the search starts again.
void SettingSearch::ForgetIfUrgentWorkChanged() {
  const auto alike = [](Duration a, Duration b) { return a / 2 <= b && b / 2 <= a; };
  if (alike(demand_.device_time, judged_demand_.device_time)) {
    judged_demand_.allowance = demand_.allowance;
  } else if (!alike(demand_.allowance, judged_demand_.allowance)) {
    judged_demand_ = demand_;
    for (Entry& entry : entries_) entry = {.setting = entry.setting};
    dwell_ = ControlConstants::kFirstDwell;
    if (current_ != 0 || unreachable()) SwitchTo(entries_.front(), Reason::kUnsure);
  }
}

const Setting& SettingSearch::Choose(const Demand& demand, bool backlog, TimePoint now) {
  // Only a change of load resets the dwell time. The passing of time does not.
  if ((demand.rate < ControlConstants::kMinRate) != (demand_.rate < ControlConstants::kMinRate))
    dwell_ = ControlConstants::kFirstDwell;
  demand_ = demand;
  now_ = now;
  ForgetIfUrgentWorkChanged();
  if (costs_.empty()) return setting();
  const Entry& current = entries_[current_];
  const bool holds = Eligible(current, true);
  const Entry* best = holds ? &current : nullptr;
  // While urgent messages flow, slices are given up one halving at a time.
  const int fewest = !holds || demand.rate < ControlConstants::kMinRate
                         ? 1
                         : setting().slices / (HasHeadroom() ? 2 : 1);
  for (const Entry& entry : entries_) {
    if (entry.setting.slices < fewest || !Eligible(entry, backlog)) continue;
    if (best == nullptr || Cost(entry) * ControlConstants::kMinGainToSwitch < Cost(*best))
      best = &entry;
  }
  if (best == nullptr) {
    ChooseNearestToTarget();
  } else if (!holds) {
    const Reason unfailed = Affordable(current) ? Reason::kUnsure : Reason::kTooSlow;
    SwitchTo(*best, Failed(current) ? Reason::kMissed : unfailed);
  } else if (best != &current && costs_.Knows(current.setting) &&
             (now - since_ >= dwell_ ||
              Cost(current) > ControlConstants::kMinGainToSkipDwell * Cost(*best))) {
    dwell_ = std::min(2 * dwell_, ControlConstants::kMaxDwell);
    SwitchTo(*best, Reason::kCheaper);
  } else if (unreachable()) {
    SwitchTo(current, Reason::kMetAgain);
  }
  return setting();
}

// No setting meets the target. A costlier setting is chosen only if it at least halves the
// lateness.
void SettingSearch::ChooseNearestToTarget() {
  const Entry& current = entries_[current_];
  const Entry* best = Affordable(current) && current.seen > 0 ? &current : &entries_.front();
  if (!unreachable() || now_ - since_ >= dwell_) {
    for (const Entry& entry : entries_) {
      if (entry.seen == 0 || !Affordable(entry)) continue;
      const bool cheaper = Cost(entry) * ControlConstants::kMinGainToSwitch < Cost(*best);
      if (entry.mean_overrun() < best->mean_overrun() * (cheaper ? 1.25 : 0.5)) best = &entry;
    }
  }
  if (unreachable() && best == &current) return;
  dwell_ = std::min(2 * dwell_, ControlConstants::kMaxDwell);
  SwitchTo(*best, Reason::kNearest);
}

void SettingSearch::SwitchTo(const Entry& to, Reason reason) {
  current_ = static_cast<std::size_t>(&to - entries_.data());
  reason_ = reason;
  since_ = now_;
  costs_.Begin(to.setting);
  ++changes_;
}

}  // namespace laneway

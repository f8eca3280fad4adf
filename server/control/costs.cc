#include "server/control/costs.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/text.h"
#include "core/base/units.h"
#include "server/control/constants.h"

namespace laneway {

std::optional<Duration> CostLimit(const Config& config, std::size_t lane, bool asked) {
  const std::optional<Duration>& limit = config.lanes[lane].max_cost;
  if (limit || asked) return limit;
  return Scaled(ControlConstants::kFirstLaneCost, std::pow(10, std::min<std::size_t>(lane, 6)));
}

ModelCosts::ModelCosts(std::size_t lane_count, std::size_t home_lane, const ModelReport& loaded)
    : lanes_(lane_count), lane_(home_lane) {
  for (const WarmUp& warm_up : loaded.warm_ups) {
    if (warm_up.lane >= lanes_.size()) continue;
    // A broken worker may report any number.
    const Duration time =
        std::clamp<Duration>(Duration(warm_up.nanoseconds), {}, std::chrono::hours(24));
    lanes_[warm_up.lane].Seed(warm_up.bytes, time);
    ceiling_.Seed(warm_up.bytes, time);
  }
}

void ModelCosts::Record(std::size_t lane, std::uint64_t bytes, Duration time, bool contended) {
  lanes_[lane].Record(bytes, time, contended);
  ceiling_.Record(bytes, time);
  ran_in_[SizeClass(bytes)] = lane;
  bytes_ = bytes;
}

bool ModelCosts::Measured(std::uint64_t bytes) const {
  return std::ranges::any_of(lanes_, [&](const CostModel& lane) { return lane.Measured(bytes); });
}

std::optional<Duration> ModelCosts::Expect(std::uint64_t bytes) const {
  std::span lanes(lanes_);
  if (const auto latest = ran_in_.find(SizeClass(bytes)); latest != ran_in_.end()) {
    lanes = lanes.first(latest->second + 1);
  }
  // A lane that has run such a message knows better than one that can only extrapolate.
  const auto measured = [&](const CostModel& lane) { return lane.Measured(bytes); };
  const bool any_measured = std::ranges::any_of(lanes, measured);
  std::optional<Duration> least;
  for (const CostModel& lane : lanes) {
    if (any_measured && !measured(lane)) continue;
    if (const auto cost = lane.Expect(bytes)) least = std::min(*cost, least.value_or(*cost));
  }
  return least;
}

bool ModelCosts::ExpectedWithin(Duration limit, std::size_t lane, std::uint64_t bytes) const {
  const std::optional<Duration> cost = Expect(bytes);
  const auto over = over_.find(SizeClass(bytes));
  const bool was_over = over != over_.end() && over->second[lane];
  return cost && *cost <= (was_over ? Scaled(limit, ControlConstants::kWellWithin) : limit);
}

Route ModelCosts::Place(const Config& config, std::uint64_t bytes,
                        std::optional<std::size_t> asked) const {
  const std::size_t last = lanes_.size() - 1;
  std::size_t lane = asked.value_or(Measured(bytes) ? 0 : last);
  for (; lane < last; ++lane) {
    const std::optional<Duration> limit = CostLimit(config, lane, asked.has_value());
    if (!limit || ExpectedWithin(*limit, lane, bytes)) break;
  }
  return {lane, asked != lane ? asked : std::nullopt};
}

Route ModelCosts::Choose(const Config& config, std::uint64_t bytes, LaneChoice choice) const {
  const Route usual = Place(config, bytes, choice.lane);
  if (!choice.priority) return usual;
  const std::size_t wanted = *choice.priority;
  if (wanted >= usual.lane) return Place(config, bytes, wanted);
  const std::optional<Duration> known = ceiling_.At(bytes);
  std::size_t lane = wanted;
  for (; lane < usual.lane; ++lane) {
    if (!config.lanes[lane].allow_priority) continue;
    const std::optional<Duration>& max_cost = config.lanes[lane].max_cost;
    if (max_cost ? ExpectedWithin(*max_cost, lane, bytes)
                 : known && known <= CostLimit(config, lane, /*asked=*/false)) {
      break;
    }
  }
  return {lane, lane != wanted ? std::optional(wanted) : std::nullopt};
}

void ModelCosts::RecordPlacement(const Config& config, std::uint64_t bytes,
                                 std::optional<std::size_t> asked, std::size_t lane) {
  if (!asked) lane_ = lane;
  const bool measured = Measured(bytes);
  const std::optional<Duration> cost = Expect(bytes);
  std::bitset<kMaxLanes>& over = over_[SizeClass(bytes)];
  for (std::size_t passed = asked.value_or(measured ? 0 : lane); passed < lane; ++passed) {
    // The model has grown heavy in this lane, so what later lanes remember of it is out of date.
    if (!over[passed] && cost && lanes_[passed].Measured(bytes)) {
      for (CostModel& later : std::span(lanes_).subspan(passed + 1)) {
        later.Replace(bytes, lanes_[passed], *cost);
      }
    }
    // A guess sets no mark, so that the first measurement is held to the limit itself.
    over[passed] = measured;
  }
  if (CostLimit(config, lane, asked.has_value())) over[lane] = false;
}

Costs::Costs(const Config& config, const WorkerReport& report) : config_(config) {
  for (std::size_t i = 0; i < report.models.size(); ++i) Reset(i, report.models[i]);
}

void Costs::Reset(std::size_t model, const ModelReport& loaded) {
  const ModelCosts fresh(config_.lanes.size(), config_.models[model].lane, loaded);
  models_.resize(std::max(models_.size(), model + 1), fresh);
  snapshot_.resize(models_.size());
  Change(model) = fresh;
  denied_priority_.erase(model);
}

Route Costs::Place(std::size_t model, std::uint64_t bytes, std::optional<std::size_t> asked) {
  const Route route = models_[model].Place(config_, bytes, asked);
  Change(model).RecordPlacement(config_, bytes, asked, route.lane);
  return route;
}

void Costs::RecordChoice(std::size_t model, std::uint64_t bytes, LaneChoice choice) {
  Place(model, bytes, choice.lane);
  if (choice.priority) Place(model, bytes, choice.priority);
}

std::optional<std::string> Costs::RecordDeniedPriority(std::size_t model, std::size_t lane) {
  if (!denied_priority_.insert(model).second) return std::nullopt;
  return Cat("a message of model ", config_.models[model].spec.name, " asked for lane ",
             config_.lanes[lane].name, " by its priority, and runs in a later lane, since it is ",
             "not known to cost at most ",
             FormatDuration(CostLimit(config_, lane, /*asked=*/false).value_or(Duration::zero())),
             ". The lane's max_cost sets that limit");
}

const CostSnapshot& Costs::Snapshot() {
  for (std::size_t i = 0; i < models_.size(); ++i) {
    if (!snapshot_[i]) snapshot_[i] = std::make_shared<const ModelCosts>(models_[i]);
  }
  return snapshot_;
}

std::optional<std::string> Costs::Warning(std::size_t model) const {
  const std::size_t home = config_.models[model].lane;
  const LaneConfig& lane = config_.lanes[home];
  const std::optional<Duration> least = Expect(model, 0);
  if (home + 1 == config_.lanes.size() || !lane.max_cost || least <= lane.max_cost) return {};
  return Cat("model ", config_.models[model].spec.name, " will always be moved out of lane ",
             lane.name, ": its smallest message takes ",
             RoughDuration(least.value_or(Duration::zero())), ", and max_cost is ",
             FormatDuration(*lane.max_cost));
}

}  // namespace laneway

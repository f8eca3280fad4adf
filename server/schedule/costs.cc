#include "server/schedule/costs.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/text.h"
#include "core/units.h"

namespace laneway {
namespace {

// The most that a model with no lane may cost in a first lane with no max_cost. Each later lane
// takes ten times as much.
constexpr Duration kFirstLaneCost = std::chrono::milliseconds(1);
constexpr double kWellWithin = 0.8;

}  // namespace

Costs::Costs(const Config& config, const WorkerReport& report) : config_(config) {
  for (std::size_t i = 0; i < report.models.size(); ++i) Reset(i, report.models[i]);
}

void Costs::Reset(std::size_t model, const ModelReport& loaded) {
  models_.resize(std::max(models_.size(), model + 1));
  Model& known = models_[model] = {.lanes = std::vector<CostModel>(config_.lanes.size()),
                                   .lane = config_.models[model].lane};
  for (const WarmUp& warm_up : loaded.warm_ups) {
    if (warm_up.lane >= known.lanes.size()) continue;
    known.lanes[warm_up.lane].Seed(warm_up.bytes, Duration(warm_up.nanoseconds));
  }
}

void Costs::Record(std::size_t lane, std::size_t model, std::uint64_t bytes, Duration time,
                   bool contended) {
  models_[model].lanes[lane].Record(bytes, time, contended);
  models_[model].ran_in[SizeClass(bytes)] = lane;
  models_[model].bytes = bytes;
}

std::optional<Duration> Costs::Expect(std::size_t model, std::uint64_t bytes) const {
  const Model& known = models_[model];
  std::span lanes(known.lanes);
  if (const auto latest = known.ran_in.find(SizeClass(bytes)); latest != known.ran_in.end()) {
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

std::optional<Duration> Costs::LimitOf(std::size_t lane, bool asked) const {
  const std::optional<Duration>& limit = config_.lanes[lane].max_cost;
  if (limit || asked) return limit;
  return Scaled(kFirstLaneCost, std::pow(10, std::min<std::size_t>(lane, 6)));
}

Route Costs::Place(std::size_t model, std::uint64_t bytes, std::optional<std::size_t> asked) {
  Model& known = models_[model];
  const std::size_t last = config_.lanes.size() - 1;
  const bool measured =
      std::ranges::any_of(known.lanes, [&](const CostModel& lane) { return lane.Measured(bytes); });
  const std::optional<Duration> cost = Expect(model, bytes);
  std::size_t lane = asked.value_or(measured ? 0 : last);
  for (; lane < last; ++lane) {
    const std::optional<Duration> limit = LimitOf(lane, asked.has_value());
    if (!limit) break;
    auto over = known.over[SizeClass(bytes)][lane];
    // A guess sets no mark, so that the first measurement is held to the limit itself.
    const bool exceeds = !cost || *cost > (over ? Scaled(*limit, kWellWithin) : *limit);
    // It has grown heavy here, so what later lanes remember of it is out of date.
    if (exceeds && !over && cost && known.lanes[lane].Measured(bytes)) {
      for (CostModel& later : std::span(known.lanes).subspan(lane + 1)) later.Reseed(bytes, *cost);
    }
    over = exceeds && measured;
    if (!exceeds) break;
  }
  if (!asked) known.lane = lane;
  return {lane, asked != lane ? asked : std::nullopt};
}

Duration Costs::latest_cost(std::size_t model) const {
  return Expect(model, models_[model].bytes).value_or(Duration::zero());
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

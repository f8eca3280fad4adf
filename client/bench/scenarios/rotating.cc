// Heavy loads that take turns: a single message of each, or each back to back for a while.

#include <algorithm>

#include "client/bench/interrupt.h"
#include "client/bench/scenarios/scenarios.h"
#include "client/commands/format.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

using std::chrono::milliseconds;

// The usual length, unless a heavy message would fill too much of it.
Duration TurnLength(const Rig& rig, Duration usual, Duration quick, int fewest_messages) {
  Duration length = rig.options().quick ? quick : usual;
  for (const Workload& load : rig.heavy().loads()) {
    length = std::max(length, fewest_messages * load.compute_time);
  }
  return length;
}

TimePoint TurnStart(const HeavyPlan& plan, TimePoint first, std::size_t turn) {
  return first + (static_cast<Duration::rep>(turn) * plan.turn);
}

// A single message needs only part of its turn.
TimePoint PlanEnd(const HeavyPlan& plan, TimePoint first) {
  return TurnStart(plan, first, plan.turns) - (plan.single ? plan.turn / 2 : Duration::zero());
}

double TimeOf(const HeavyMessage& message) {
  return message.ok ? ToMicros(message.answered - message.sent) : kNever;
}

struct Rotation {
  TimePoint first;
  CheapPeriod cheap;
  HeavyReport heavy;

  [[nodiscard]] Tally Errors() const { return Tally(cheap.samples.tally) += heavy.tally; }
};

absl::StatusOr<Rotation> RunBesideCheap(const Rig& rig, const std::string& address,
                                        const HeavyPlan& plan) {
  const auto driver = rig.NewCheapDriver(address);
  Rotation rotation;
  const auto send_cheap = [&](TimePoint first) -> absl::Status {
    rotation.first = first;
    LANEWAY_ASSIGN_OR_RETURN(rotation.cheap, driver->RunUntil(rig.pace(), PlanEnd(plan, first)));
    return SleepUntil(PlanEnd(plan, first));
  };
  LANEWAY_ASSIGN_OR_RETURN(rotation.heavy, rig.heavy().Follow(address, plan, send_cheap));
  return rotation;
}

}  // namespace

absl::Status MeasureSolo(Rig& rig) {
  // After a second without traffic a server sheds its buffers, which would flatter the ratios.
  const Duration pause = TurnLength(rig, milliseconds(900), milliseconds(200), 2);
  const HeavyPlan plan{
      .loads = rig.heavy().EveryLoad(),
      .turns = rig.heavy().loads().size() * (rig.options().quick ? 1 : kHeavyExamples),
      .turn = pause,
      .lead = pause / 2,
      .single = true};
  const auto wait = [&](TimePoint first) { return SleepUntil(PlanEnd(plan, first)); };
  LANEWAY_ASSIGN_OR_RETURN(const HeavyReport report,
                           rig.heavy().Follow(rig.baseline(), plan, wait));
  const auto alone = [&](std::size_t load) -> HeavyAlone& {
    return rig.results().alone[rig.heavy().loads()[load].model];
  };
  alone(0).tally += report.tally;
  for (const HeavyMessage& message : report.messages) {
    if (message.ok) alone(message.load).solo.push_back(TimeOf(message));
  }
  for (const std::size_t load : plan.loads) {
    rig.Say(Cat(OneLine(rig.heavy().loads()[load].model),
                " solo: ", client::RoundedMicros(Median(alone(load).solo))));
  }
  return absl::OkStatus();
}

absl::Status MeasureRare(Rig& rig, const Mode& mode, const std::string& address) {
  constexpr std::size_t kUsualCount = 15;
  const std::vector<Workload>& loads = rig.heavy().loads();
  const Duration every = TurnLength(rig, milliseconds(2000), milliseconds(500), 4);
  const auto count = static_cast<std::size_t>(rig.options().rare_count.value_or(
      std::max(loads.size(), rig.options().quick ? 2 : kUsualCount)));
  const HeavyPlan plan{.loads = rig.heavy().EveryLoad(),
                       .turns = count,
                       .turn = every,
                       .lead = every,
                       .single = true};
  LANEWAY_ASSIGN_OR_RETURN(const Rotation rotation, RunBesideCheap(rig, address, plan));

  const auto overlapping = [&](const std::vector<Window>& windows) {
    return InFlightDuring(rotation.cheap.due, rotation.cheap.samples.latency, windows);
  };
  RareRun run{.mode = mode, .every = every, .tally = rotation.Errors()};
  std::vector<Window> all;
  for (const std::size_t load : plan.loads) {
    RareRun::Kind kind{.model = loads[load].model};
    std::vector<Window> windows;
    for (const HeavyMessage& message : rotation.heavy.messages) {
      if (message.load != load) continue;
      kind.times.push_back(TimeOf(message));
      windows.push_back({message.sent, message.answered});
    }
    kind.overlapping = overlapping(windows);
    all.insert(all.end(), windows.begin(), windows.end());
    if (!windows.empty()) run.kinds.push_back(std::move(kind));
  }
  run.overlapping = overlapping(all);
  rig.Say(Cat(mode.Name(), ", overlapping a rare heavy message: ", LatencySummary(run.overlapping),
              "; ", run.tally.errors(), " errors"));
  rig.results().rare.push_back(std::move(run));
  return absl::OkStatus();
}

absl::Status MeasureChanging(Rig& rig, const Mode& mode, const std::string& address) {
  const std::vector<Workload>& loads = rig.heavy().loads();
  const Duration turn = TurnLength(rig, milliseconds(4000), milliseconds(800), 8);
  const HeavyPlan plan{.loads = rig.heavy().EveryLoad(),
                       .turns = loads.size() * (rig.options().quick ? 1 : 2),
                       .turn = turn,
                       .lead = turn / 2};
  LANEWAY_ASSIGN_OR_RETURN(const Rotation rotation, RunBesideCheap(rig, address, plan));

  const auto within = [&](TimePoint begin) {
    return DueWithin(rotation.cheap.due, rotation.cheap.samples.latency,
                     {begin, begin + (turn / 2)});
  };
  ChangingRun run{.mode = mode, .turn = turn, .tally = rotation.Errors()};
  for (std::size_t i = 0; i < plan.turns; ++i) {
    const TimePoint begin = TurnStart(plan, rotation.first, i);
    run.changes.push_back({.from = i == 0 ? "" : run.changes.back().to,
                           .to = loads[i % loads.size()].model,
                           .early = within(begin),
                           .later = within(begin + (turn / 2))});
  }
  rig.Say(Cat(mode.Name(), ", beside a changing load: ",
              LatencySummary(rotation.cheap.samples.latency), "; ", run.tally.errors(), " errors"));
  rig.results().changing.push_back(std::move(run));
  return absl::OkStatus();
}

}  // namespace laneway::bench

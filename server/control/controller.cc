#include "server/control/controller.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/tensor/tensor.h"
#include "server/control/constants.h"
#include "server/models/classifier.h"

namespace laneway {
namespace {

std::string SizesOf(int kind) {
  if (kind == 0) return "empty inputs";
  const std::uint64_t least = std::uint64_t{1} << static_cast<unsigned>(kind - 1);
  return Cat("inputs from ", FormatBytes(least), " to under ", FormatBytes(2 * least));
}

int SmsOf(const LaneReport& lane, Placement placement) {
  return std::array{lane.sms, lane.other_sms, lane.clamp_sms}.at(
      static_cast<std::size_t>(placement));
}

std::string InWords(const SettingView& view, DeviceKind device) {
  return Cat(IsolationName(view.isolation), " on ", view.sms,
             device == DeviceKind::kCpu ? " of the cores" : " SMs",
             view.setting.slices > 1 ? Cat(", in ", view.setting.slices, " slices") : "",
             view.setting.apart ? ", with the first lane apart" : "");
}

}  // namespace

Controller::Controller(Config config, WorkerReport report)
    : config_(std::move(config)),
      report_(std::move(report)),
      automatic_(PlanOf(config_.isolation).automatic()),
      granted_(PlanOf(report_.device.isolation)),
      costs_(config_, report_),
      lanes_(config_.lanes.size()),
      latest_mode_(report_.device.isolation) {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane].runs.resize(1);
    const std::optional<LatencyTarget>& target = config_.lanes[lane].p99_target;
    if (!target && (lane != 0 || !automatic_)) continue;
    Duration device_time{};
    for (std::size_t model = 0; model < config_.models.size(); ++model) {
      if (config_.models[model].lane != lane) continue;
      device_time = std::max(device_time, costs_.latest_cost(model));
    }
    lanes_[lane].watch.emplace(target, device_time);
  }
}

void Controller::Update(Config config, WorkerReport report, std::span<const std::size_t> fresh) {
  config_ = std::move(config);
  report_ = std::move(report);
  for (const std::size_t model : fresh) {
    costs_.Reset(model, report_.models[model]);
    Forget(model);
  }
}

void Controller::SetLoading(bool loading, TimePoint now) {
  for (Lane& lane : lanes_) {
    if (lane.watch) lane.watch->SetLoading(loading, now);
  }
}

void Controller::Forget(std::size_t model) {
  for (Lane& lane : lanes_) {
    lane.latest.erase(model);
    std::erase_if(lane.searches, [&](const auto& entry) {
      const auto& [kind, search] = entry;
      if (kind.model != model) return false;
      lane.past_changes += search.changes();
      for (Run& run : lane.runs) {
        if (run.plan.search == &search) run.plan.search = nullptr;
      }
      if (lane.latest_plan.search == &search) lane.latest_plan.search = nullptr;
      return true;
    });
  }
}

Prepared Controller::PreparedFor(std::size_t lane, const MessageSize& size) const {
  const LaneReport& granted = report_.lanes[lane];
  Prepared prepared{.apart = report_.lanes[0].other_sms != 0};
  prepared.ungated = std::ranges::all_of(
      std::span(lanes_).first(lane), [](const Lane& urgent) { return urgent.watch.has_value(); });
  if (!IsRoutedTo(config_, size.model, lane)) return prepared;
  if (granted.other_sms > granted.sms) prepared.whole = 1.0 * granted.other_sms / granted.sms;
  prepared.clamp = granted.clamp_sms != 0 && report_.models[size.model].obeys_grid_limit;
  while (prepared.most_slices < ControlConstants::kMaxAutoSlices &&
         RowsPerSlice(size.rows, 2 * prepared.most_slices,
                      report_.models[size.model].slice_sizes) != 0) {
    prepared.most_slices *= 2;
  }
  return prepared;
}

Demand Controller::DemandOn(std::size_t lane, TimePoint now) const {
  Demand demand{.allowance = Duration::max()};
  for (const Lane& urgent : std::span(lanes_).first(lane)) {
    if (!urgent.watch) continue;
    demand.rate += urgent.watch->Rate(now);
    if (urgent.watch->Allowance() >= demand.allowance) continue;
    demand.allowance = urgent.watch->Allowance();
    demand.device_time = urgent.watch->device_time();
    demand.slowest =
        urgent.watch->configured() ? 1 / LeastOpen(lane) : ControlConstants::kDefaultMaxSlowdown;
  }
  return demand;
}

// Work that urgent kernels slow even while its gate is open needs the gate open for longer.
float Controller::LeastOpen(std::size_t lane) const {
  if (lane == 0 || !granted_.pausing) return 1;
  const double progress = config_.lanes[lane].min_progress.value_or(kUsualMinProgress);
  const double fewer_sms = 1.0 * report_.device.sms / report_.lanes[lane].sms;
  const double share = std::max(progress, kLeastMinProgress) / 100 *
                       ControlConstants::kProgressMargin * lanes_[lane].slowdown *
                       (config_.lanes[lane].gpu_share ? 1 : fewer_sms);
  return static_cast<float>(std::min(share, 1.0));
}

// 0 if no more urgent lane has a target.
Duration Controller::PieceFor(std::size_t lane, TimePoint now) const {
  const Duration allowance = DemandOn(lane, now).allowance;
  if (allowance > ControlConstants::kLongestPiece) return {};
  Duration piece = ControlConstants::kShortestPiece;
  while (Scaled(piece, ControlConstants::kPieceStep) <=
         Scaled(allowance, ControlConstants::kPieceOverAllowance)) {
    piece = Scaled(piece, ControlConstants::kPieceStep);
  }
  return piece;
}

// Where even the shortest piece is too long, it is a fence that meets the target, and cuts only
// cost.
BatchSetting Controller::GatedSetting(std::size_t lane, TimePoint now) const {
  const bool cuts =
      granted_.pausing && DemandOn(lane, now).allowance >= ControlConstants::kShortestPiece;
  return {.least_open = LeastOpen(lane), .piece = cuts ? PieceFor(lane, now) : Duration()};
}

Plan Controller::Choose(std::size_t lane, const MessageSize& size, bool backlog, TimePoint now) {
  const ModelSpec& spec = config_.models[size.model].spec;
  Setting setting;
  if (lane != 0 && automatic_) {
    const MessageKind kind(lane, size);
    auto& searches = lanes_[lane].searches;
    auto found = searches.find(kind);
    if (found == searches.end()) found = searches.emplace(kind, PreparedFor(lane, size)).first;
    SettingSearch& search = found->second;
    const std::uint64_t changes = search.changes();
    setting = search.Choose(DemandOn(lane, now), backlog, now);
    Latest& latest = lanes_[lane].latest[size.model] = {&search};
    if (const std::int64_t rows = spec.slice_rows.value_or(0); rows != 0 && size.rows > rows) {
      latest.fixed_slices = static_cast<int>(DivideUp(size.rows, rows));
    }
    latest_mode_ = ModeWith(setting);
    if (search.changes() != changes) {
      const SettingView view = Describe(lane, size.model, latest);
      log_lines_.push_back(Cat("auto: model ", spec.name, " in lane ", config_.lanes[lane].name,
                               " runs under ", InWords(view, report_.device.kind), ", for ",
                               SizesOf(kind.size_bits), ": ",
                               kReasonTexts.at(static_cast<std::size_t>(view.why))));
    }
  }
  Plan plan =
      PlanWith(setting, size.rows, spec, report_.models[size.model], GatedSetting(lane, now));
  for (const Lane& later : lanes_) {
    for (const Run& run : later.runs) {
      const bool apart = lane == 0 && run.ended > now && run.plan.setting.apart;
      if (apart) plan.batch.placement = Placement::kOther;
    }
  }
  return Adopt(lane, size, plan);
}

Plan Controller::Adopt(std::size_t lane, const MessageSize& size, Plan plan) {
  const auto found = lanes_[lane].searches.find(MessageKind(lane, size));
  plan.search = found != lanes_[lane].searches.end() ? &found->second : nullptr;
  return lanes_[lane].latest_plan = plan;
}

// Each search is asked through a copy, so that it moves only when a message really comes.
Policy Controller::MakePolicy(TimePoint now, bool every_kind) {
  Policy policy{.costs = costs_.Snapshot()};
  auto settings = std::make_shared<Policy::NextSettings>();
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    policy.gated.push_back(GatedSetting(lane, now));
    policy.pieces.push_back(PieceFor(lane, now));
    for (const auto& [kind, search] : lanes_[lane].searches) {
      const auto known = next_settings_->find(kind);
      const bool stands = !every_kind && &search != lanes_[lane].latest_plan.search;
      if (stands && known != next_settings_->end()) {
        settings->insert(*known);
        continue;
      }
      const Demand demand = DemandOn(lane, now);
      (*settings)[kind] = {SettingSearch(search).Choose(demand, /*backlog=*/false, now),
                           SettingSearch(search).Choose(demand, /*backlog=*/true, now)};
    }
  }
  policy.settings = next_settings_ = std::move(settings);
  return policy;
}

void Controller::Begin(std::size_t lane, std::uint32_t slot, const Plan& plan, TimePoint now) {
  std::vector<Run>& runs = lanes_[lane].runs;
  if (runs.size() < slot + 2) runs.insert(runs.end() - 1, slot + 2 - runs.size(), Run());
  runs.at(slot) = {plan, now, TimePoint::max()};
}

void Controller::End(std::size_t lane, std::uint32_t slot, TimePoint now) {
  auto& runs = lanes_[lane].runs;
  runs.at(slot).ended = std::min(runs.at(slot).ended, now);
  runs.back() = runs.at(slot);
}

void Controller::RecordFailure(std::size_t lane, Duration patience) {
  if (std::optional<TargetWatch>& watch = lanes_[lane].watch) watch->RecordFailure(patience);
}

void Controller::RecordDeniedPriority(std::size_t model, std::size_t lane) {
  if (auto line = costs_.RecordDeniedPriority(model, lane)) log_lines_.push_back(*std::move(line));
}

// What `lane` was running meanwhile: of its batches that overlap, the one that began first.
const Controller::Run* Controller::RunBeside(std::size_t lane, const BatchDone& batch) const {
  const Run* first = nullptr;
  for (const Run& run : lanes_[lane].runs) {
    if (run.began > batch.finished || run.ended <= batch.started) continue;
    if (first == nullptr || run.began < first->began) first = &run;
  }
  return first;
}

void Controller::Record(std::size_t lane, std::uint32_t slot, const BatchDone& batch,
                        TimePoint now) {
  Lane& own = lanes_[lane];
  Run& run = own.runs.at(slot);
  run.ended = batch.finished;
  const Duration running = std::max(batch.times.compute - batch.times.paused, Duration(1));
  const double parts =
      static_cast<double>(batch.whole_bytes + 1) / static_cast<double>(batch.bytes + 1);
  const Duration whole_running = Scaled(running, parts);
  bool contended = gated_lane_ > lane;
  for (std::size_t other = 0; other < lanes_.size(); ++other) {
    contended = contended || (other != lane && RunBeside(other, batch) != nullptr);
  }
  if (batch.failed) {
    // A failed batch may have stopped early, so its time is only a lower bound on the cost.
    if (whole_running >
        costs_.in(lane, batch.model).Expect(batch.whole_bytes).value_or(Duration::max())) {
      costs_.Record(lane, batch.model, batch.whole_bytes, whole_running, contended);
    }
    return;
  }
  // A batch that is kept to the first lane's own SMs overstates the model's cost.
  const bool apart = lane == 0 && run.plan.batch.placement == Placement::kOther;
  costs_.Record(lane, batch.model, batch.whole_bytes, whole_running, contended || apart);
  const Duration alone =
      std::clamp(costs_.in(lane, batch.model).Expect(batch.whole_bytes).value_or(whole_running),
                 Duration(1), whole_running);
  own.slowdown += ((ToSeconds(whole_running) / ToSeconds(alone)) - own.slowdown) / 4;

  if (run.plan.search != nullptr) {
    run.plan.search->RecordWork(
        run.plan.setting,
        {.seconds_per_byte = ToSeconds(running) / static_cast<double>(batch.bytes + 1),
         .running = whole_running,
         .paused_share = ToSeconds(batch.times.paused) / ToSeconds(running + batch.times.paused),
         .longest_stretch = batch.times.longest_stretch,
         .cut = batch.times.cut_operators != 0},
        running);
  }
  if (own.watch) {
    own.watch->RecordBatch(
        {.waiting_since = batch.received.empty() ? run.began : batch.received.front(),
         .compute = batch.times.compute,
         .expected = Scaled(alone, 1 / parts),
         .disturbed_until = batch.disturbed_until},
        now);
    // A graph's time is known even if this lane has never had the device to itself.
    const bool graphed = lane == 0 && !apart && batch.graph_alone != Duration::zero();
    AttributeDelay(lane, batch, graphed ? batch.graph_alone : Scaled(alone, 1 / parts), now);
  }
}

// Works out how much later lanes delayed the batch, and charges that delay to their settings.
void Controller::AttributeDelay(std::size_t lane, const BatchDone& batch, Duration alone,
                                TimePoint now) {
  Lane& own = lanes_[lane];
  if (!own.watch) return;
  absl::InlinedVector<const Plan*, 2> beside;
  // A gated process has the whole GPU until it reaches its gate.
  const bool beside_process = gated_lane_ > lane;
  bool room =
      !beside_process;  // Whether SMs were kept free, so that its first kernel began at once.
  for (std::size_t later = lane + 1; later < lanes_.size(); ++later) {
    const Run* run = RunBeside(later, batch);
    if (run == nullptr) continue;
    beside.push_back(&run->plan);
    // The clamp that may stand in for a fence keeps SMs free too, since its model has said so.
    room = room && granted_.partition == IsolationPlan::Partition::kFence &&
           !run->plan.setting.whole && report_.lanes[later].sms < report_.lanes[lane].sms;
  }
  // With SMs free, a slow launch is the host's doing, and no setting would mend it. Time lost to
  // another process is not learnt as launch time, or it would hide real delays after that has gone.
  const Duration launch = batch.finished - batch.started - batch.times.compute;
  if (room && own.turns.Turn(now) == Duration::zero()) {
    // It is negative if the device began the batch before the worker saw the last one end.
    const Duration usual = std::clamp(launch, Duration(), (2 * own.launch_time) + Duration(10'000));
    own.launch_time += (usual - own.launch_time) / 16;
  }
  Duration delay = batch.times.compute - batch.times.paused - alone;
  if (!room) delay += launch - own.launch_time;
  // No setting shortens another process's turn, so none is blamed for it.
  const bool had_company = beside_process || !beside.empty();
  if (room || !had_company) own.turns.Record(launch, now);
  const Duration turn = neighbours_ ? own.turns.Turn(now) : Duration::zero();
  own.watch->SetCrowded(turn != Duration::zero());
  delay -= turn;
  if (!had_company || delay < Duration::zero()) delay = {};
  for (const TimePoint received : batch.received) {
    // A message that queued behind a delayed batch was delayed by that too.
    const Duration total = delay + own.watch->DelayAhead(received, batch.started);
    own.watch->Record(now - received, total, alone, now);
    const Lateness lateness{.actual = own.watch->Lateness(now - received, total),
                            .if_doubled = own.watch->Lateness(now - received + total, 2 * total)};
    for (const Plan* plan : beside) {
      if (plan->search == nullptr) continue;
      plan->search->RecordLateness(plan->setting, lateness, own.watch->Allowance(), now);
    }
  }
  if (!batch.received.empty()) own.watch->RecordDelay(batch.finished, delay);
}

Isolation Controller::ModeWith(const Setting& setting) const {
  using enum IsolationPlan::Partition;
  const IsolationPlan::Partition confined = setting.clamp ? kClamp : granted_.partition;
  return ModeOf({.partition = setting.whole ? kPriority : confined,
                 .pausing = setting.gate && granted_.pausing});
}

SettingView Controller::Describe(std::size_t lane, std::size_t model, const Latest& latest) const {
  Setting setting = latest.search->setting();
  setting.slices *= latest.fixed_slices;
  return {lane,
          model,
          ModeWith(setting),
          SmsOf(report_.lanes[lane], PlacementOf(setting)),
          setting,
          latest.search->reason()};
}

TargetState Controller::StateOf(std::size_t lane) const {
  const std::optional<TargetWatch>& watch = lanes_[lane].watch;
  if (!watch || !watch->known() || !watch->recent_p99()) return TargetState::kUnknown;
  if (watch->recent_p99() <= watch->Target()) return TargetState::kMet;
  if (!automatic_) return TargetState::kMissed;
  const auto gave_up = [](const Lane& later) {
    return later.latest_plan.search != nullptr && later.latest_plan.search->unreachable();
  };
  return watch->idle_p99() > watch->Target() ||
                 std::ranges::any_of(std::span(lanes_).subspan(lane + 1), gave_up)
             ? TargetState::kUnreachable
             : TargetState::kMissed;
}

ControllerView Controller::View(std::span<const Duration> silences) const {
  ControllerView view{.isolation = latest_mode_};
  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    const Lane& lane = lanes_[i];
    LaneView& seen = view.lanes.emplace_back(LaneView{
        .state = StateOf(i), .sms = SmsOf(report_.lanes[i], lane.latest_plan.batch.placement)});
    if (lane.watch && lane.watch->known()) {
      seen.idle_p99 = lane.watch->idle_p99();
      seen.target = lane.watch->Target();
      seen.answering = lane.watch->Answering(silences.empty() ? Duration::zero() : silences[i]);
      if (!seen.answering && seen.state != TargetState::kUnreachable) {
        seen.state = TargetState::kMissed;
      }
    }
    seen.setting_changes = lane.past_changes;
    for (const auto& [kind, search] : lane.searches) seen.setting_changes += search.changes();
    for (const auto& [model, latest] : lane.latest) {
      view.settings.push_back(Describe(i, model, latest));
    }
  }
  for (std::size_t i = 0; i < config_.models.size(); ++i) {
    const ModelConfig& model = config_.models[i];
    view.models.push_back(
        {costs_.latest_cost(i), model.placed_by_cost ? costs_.latest_lane(i) : model.lane});
  }
  return view;
}

}  // namespace laneway

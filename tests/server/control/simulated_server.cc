#include "tests/server/control/simulated_server.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/tensor.h"
#include "server/control/constants.h"

namespace laneway::simulated {
namespace {

constexpr int kFencedSms = 124;
constexpr std::uint64_t kMessageBytes = 1 << 20;
constexpr Duration kLaunchTime = 4us;

std::size_t LaneCount(const Scenario& scenario) {
  return std::ranges::max(scenario.models, {}, &Served::lane).lane + 1;
}

Config ConfigOf(const Scenario& scenario) {
  Config config{.isolation = scenario.isolation};
  config.lanes.push_back({.name = "fast", .p99_target = scenario.target});
  while (config.lanes.size() < LaneCount(scenario)) {
    config.lanes.push_back({.name = "bulk", .min_progress = scenario.min_progress});
    if (scenario.share) config.lanes.back().gpu_share = Share::Sms(*scenario.share);
  }
  for (const auto& [load, lane] : scenario.models) {
    config.models.push_back({.spec = {.name = load.name}, .lane = lane});
    if (scenario.slices != 0) config.models.back().spec.slice_rows = load.rows / scenario.slices;
  }
  return config;
}

WorkerReport ReportOf(const Scenario& scenario) {
  const bool automatic = scenario.isolation == Isolation::kAuto;
  const Isolation mode = automatic ? Isolation::kFenceGate : scenario.isolation;
  const int sms =
      WithoutGates(mode) == Isolation::kFence ? scenario.share.value_or(kFencedSms) : kSms;
  WorkerReport report{.device = {.kind = DeviceKind::kCuda, .sms = kSms, .isolation = mode}};
  report.lanes.resize(LaneCount(scenario),
                      {.sms = sms, .other_sms = automatic && !scenario.share ? kSms : 0});
  report.lanes[0] = {.sms = kSms, .other_sms = automatic ? kSms - sms : 0};
  for (const auto& [load, lane] : scenario.models) {
    ModelReport& model = report.models.emplace_back();
    for (std::int64_t rows = 1; rows <= load.rows; rows *= 2) model.slice_sizes.push_back(rows);
    model.warm_ups.push_back({lane, kMessageBytes, load.solo().count()});
  }
  return report;
}

// How the card's clock scales the time of heavy work.
double ClockScale(const Scenario& scenario, Duration since_start) {
  if (since_start < scenario.boost_lasts) return 1 - scenario.boost;
  return since_start > 820ms && since_start < 1s ? 1 + scenario.sag : 1;
}

}  // namespace

double Period::Micros(double quantile) const {
  std::vector<Duration> sorted = latencies;
  const auto rank = static_cast<std::ptrdiff_t>(quantile * static_cast<double>(sorted.size() - 1));
  std::ranges::nth_element(sorted, sorted.begin() + rank);
  return ToMicros(sorted.at(static_cast<std::size_t>(rank)));
}

Server::Server(Scenario scenario)
    : scenario_(std::move(scenario)),
      config_(ConfigOf(scenario_)),
      report_(ReportOf(scenario_)),
      controller_(config_, report_),
      gpu_(config_.lanes.size(), HasGates(report_.device.isolation)),
      random_(scenario_.seed),
      lanes_(config_.lanes.size()) {
  for (const Served& model : scenario_.models) clients_.push_back({.load = &model.load});
}

double Server::Uniform() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }

Duration Server::Exponential(Duration mean) { return Scaled(mean, -std::log(1 - Uniform())); }

// One way.
Duration Server::HostTime(std::size_t model) {
  const Duration least = clients_[model].load->host / 2;
  const bool stalls = Uniform() < scenario_.stalls / 2;
  return least + Exponential(stalls ? 300us : least / 3);
}

void Server::Offer(std::size_t model, std::optional<double> rate) {
  Client& client = clients_[model];
  client.rate = rate.value_or(client.load->rate);
  client.next = gpu_.now() + Exponential(FromSeconds(1 / client.rate));
}

void Server::OfferOneAtATime(std::size_t model) {
  clients_[model].one_at_a_time = true;
  Offer(model);
}

void Server::Saturate(std::size_t model) {
  clients_[model].saturates = true;
  clients_[model].counted_to = gpu_.now();
  clients_[model].saturated_since = gpu_.now();
  for (int i = 0; i < 3; ++i) SendOne(model);
}

void Server::SendOne(std::size_t model) {
  const std::size_t lane = scenario_.models[model].lane;
  lanes_[lane].waiting.push_back({.model = model, .received = gpu_.now()});
  ++lanes_[lane].messages;
  lanes_[lane].activity.BeginMessage(gpu_.now());
  Dispatch(lane);
}

void Server::Stop(std::size_t model) {
  clients_[model].saturates = false;
  clients_[model].next = TimePoint::max();
}

void Server::Change(std::size_t model, const Load& load) {
  clients_[model].load = &changed_loads_.emplace_back(load);
}

void Server::Stall(Duration time, bool in_launch) {
  stalled_until_ = gpu_.now() + time;
  stalled_in_launch_ = in_launch;
}

void Server::Reload(std::size_t model, const Load& load) {
  Change(model, load);
  report_.models[model].warm_ups.front().nanoseconds = load.solo().count();
  controller_.Update(config_, report_, {&model, 1});
}

ControllerView Server::View() const {
  std::vector<Duration> silences;
  silences.reserve(lanes_.size());
  for (const Lane& lane : lanes_) silences.push_back(lane.activity.Silence(gpu_.now()));
  return controller_.View(silences);
}

SettingView Server::SettingOf(std::size_t model) const {
  std::vector<SettingView> settings = View().settings;
  std::erase_if(settings, [&](const SettingView& view) { return view.model != model; });
  return settings.at(0);
}

// As in the server, a lane goes by the last policy, and the controller hears of that afterwards.
Plan Server::PlanMessage(std::size_t lane, const MessageSize& size) {
  const bool backlog = lanes_[lane].messages > 1;
  Plan plan = policy_.PlanFor(lane, size, backlog, config_.models[size.model].spec,
                              report_.models[size.model]);
  plan.batch.placement = lane == 0 && Apart() ? Placement::kOther : plan.batch.placement;
  if (lane != 0) controller_.Choose(lane, size, backlog, gpu_.now());
  return controller_.Adopt(lane, size, plan);
}

bool Server::Apart() const {
  const auto apart = [](const Batch& batch) { return batch.plan && batch.plan->setting.apart; };
  return std::ranges::any_of(
      lanes_, [&](const Lane& lane) { return std::ranges::any_of(lane.in_slots, apart); });
}

void Server::Expire() {
  Lane& first = lanes_.front();
  while (!first.waiting.empty() &&
         gpu_.now() - first.waiting.front().received > scenario_.queue_timeout) {
    first.waiting.pop_front();
    --first.messages;
    first.activity.EndMessage();
    controller_.RecordFailure(0);
  }
}

void Server::Dispatch(std::size_t lane) {
  Lane& own = lanes_[lane];
  while (!own.waiting.empty() && own.in_slots.size() < kSlotsPerContext) {
    if (Batch& next = own.waiting.front(); !next.plan) {
      const std::int64_t rows = clients_[next.model].load->rows;
      next.plan = PlanMessage(lane, {next.model, kMessageBytes, rows});
      if (const std::int64_t most = next.plan->slice_rows; most != 0) {
        next.slices = static_cast<int>(DivideUp(rows, most));
        Batch slice = next;
        slice.last = false;
        for (int i = 1; i < slice.slices; ++i) own.waiting.push_front(slice);
      }
    }
    Batch& batch = own.in_slots.emplace_back(own.waiting.front());
    own.waiting.pop_front();
    batch.slot = own.next_slot++ % kSlotsPerContext;
    batch.due = gpu_.now() + HostTime(batch.model);
    controller_.Begin(lane, batch.slot, batch.plan.value_or(Plan()), gpu_.now());
  }
  gpu_.Claim(lane, own.messages != 0);
}

void Server::Launch(std::size_t lane, Batch& batch) {
  const BatchSetting setting = batch.plan.value_or(Plan()).batch;
  const bool other = setting.placement == Placement::kOther;
  const int sms = other ? report_.lanes[lane].other_sms : report_.lanes[lane].sms;
  if (lane != 0) most_sms_ = std::max(most_sms_, sms);
  batch.stage = Batch::Stage::kOnDevice;
  batch.done.started = (stalled_in_launch_ ? batch.due : gpu_.now()) - kLaunchTime;
  const double clock = ClockScale(scenario_, gpu_.now() - clients_[batch.model].saturated_since);
  gpu_.Start(lane, {.load = clients_[batch.model].load,
                    .sms = sms,
                    .apart = lane == 0 && other,
                    .least_open = setting.least_open,
                    .slices = batch.slices,
                    .noise = clock + (scenario_.work_noise * ((2 * Uniform()) - 1))});
}

void Server::Finish(const Finished& finished) {
  Lane& own = lanes_[finished.lane];
  Batch& batch = *std::ranges::find(own.in_slots, Batch::Stage::kOnDevice, &Batch::stage);
  Client& client = clients_[batch.model];
  batch.done = {.model = batch.model,
                .bytes = kMessageBytes / static_cast<std::uint64_t>(batch.slices),
                .whole_bytes = kMessageBytes,
                .started = std::max(batch.done.started, own.last_finish),
                .finished = gpu_.now(),
                .times = finished.times,
                .graph_alone = client.load->solo() / batch.slices};
  batch.stage = Batch::Stage::kEmptying;
  batch.due = gpu_.now() + HostTime(batch.model);
  client.work += batch.done.graph_alone;
  client.counted_to = own.last_finish = gpu_.now();
}

void Server::Answer(std::size_t lane) {
  Lane& own = lanes_[lane];
  Batch batch = own.in_slots.front();
  own.in_slots.pop_front();
  if (batch.slices == 1) batch.done.received = {&batch.received, 1};
  if (reports_stalls_) batch.done.disturbed_until = std::min(stalled_until_, gpu_.now());
  controller_.Record(lane, batch.slot, batch.done, gpu_.now());
  controller_.End(lane, batch.slot, gpu_.now());
  own.activity.EndBatch(gpu_.now());
  if (gpu_.now() >= next_policy_) {
    next_policy_ = gpu_.now() + ControlConstants::kControlPeriod;
    policy_ = controller_.MakePolicy(gpu_.now(), /*every_kind=*/true);
  }
  if (batch.last) {
    --own.messages;
    own.activity.EndMessage();
    periods_[batch.model].latencies.push_back(gpu_.now() - batch.received);
    if (clients_[batch.model].saturates) SendOne(batch.model);
    if (clients_[batch.model].one_at_a_time) Offer(batch.model);
  }
  Dispatch(lane);
}

TimePoint Server::RunHost() {
  Expire();
  for (std::size_t model = 0; model < clients_.size(); ++model) {
    Client& client = clients_[model];
    if (client.next > gpu_.now()) continue;
    SendOne(model);
    client.next = TimePoint::max();
    if (!client.one_at_a_time) Offer(model, client.rate);
  }
  TimePoint next = TimePoint::max();
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    std::deque<Batch>& batches = lanes_[lane].in_slots;
    while (!batches.empty() && batches.front().stage == Batch::Stage::kEmptying) {
      if (batches.front().due > gpu_.now()) {
        next = std::min(next, batches.front().due);
        break;
      }
      Answer(lane);
    }
    for (Batch& batch : batches) {
      if (batch.stage != Batch::Stage::kFilling) continue;
      if (const TimePoint due = std::max(batch.due, stalled_until_); due > gpu_.now()) {
        next = std::min(next, due);
        break;
      }
      Launch(lane, batch);
    }
  }
  for (const Client& client : clients_) next = std::min(next, client.next);
  return next;
}

std::vector<Period> Server::Run(Duration time) {
  periods_.assign(clients_.size(), {});
  for (Client& client : clients_) {
    client.work = {};
    client.counted_from = client.counted_to;
  }
  for (const TimePoint end = gpu_.now() + time; gpu_.now() < end;) {
    if (const auto finished = gpu_.Run(std::min(RunHost(), end))) Finish(*finished);
  }
  for (std::size_t model = 0; model < clients_.size(); ++model) {
    const Client& client = clients_[model];
    periods_[model].kept =
        ToSeconds(client.work) / ToSeconds(client.counted_to - client.counted_from + 1ns);
  }
  return std::move(periods_);
}

}  // namespace laneway::simulated

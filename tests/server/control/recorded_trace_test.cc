// The controller, on batches that LANEWAY_BATCH_TRACE recorded from an H200. The files of `dense`
// have a second of it beside `score` under each setting; that of the gated clamp has many slow
// launches, which were the host's doing. The other has the two models of examples/heavy under
// `auto`: the cheap one alone, and then beside `eager`.

#include <absl/strings/str_split.h>
#include <gtest/gtest.h>

#include <fstream>

#include "server/control/controller.h"

namespace laneway {
namespace {

struct TracedBatch {
  std::size_t lane = 0;
  Plan plan;
  BatchDone done;
  TimePoint received;
  TimePoint answered;

  [[nodiscard]] Duration took() const { return done.finished - done.started; }
  [[nodiscard]] TracedBatch StartingAt(TimePoint start) const {
    TracedBatch moved = *this;
    for (TimePoint* time :
         {&moved.received, &moved.answered, &moved.done.started, &moved.done.finished}) {
      *time += start - done.started;
    }
    return moved;
  }
};

std::vector<TracedBatch> ReadTrace(const std::string& name) {
  std::ifstream file(std::string(LANEWAY_TRACES "/") + name + ".csv");
  std::string line;
  std::getline(file, line);
  const std::vector<std::string> columns = absl::StrSplit(line, ',');
  std::vector<TracedBatch> batches;
  while (std::getline(file, line)) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    const auto number = [&](const char* column) {
      return std::stoll(cells.at(std::ranges::find(columns, column) - columns.begin()));
    };
    const auto time = [&](const char* column) { return std::chrono::microseconds(number(column)); };
    TracedBatch& batch = batches.emplace_back();
    batch.lane = number("lane");
    batch.plan.setting.whole = number("placement") == 1;
    batch.done = {.model = batch.lane,
                  .started = TimePoint(time("started")),
                  .finished = TimePoint(time("started") + time("took")),
                  .times = {time("compute"), time("paused"), time("longest_stretch")},
                  .graph_alone = time("alone")};
    batch.done.bytes = batch.done.whole_bytes = number("bytes");
    batch.received = batch.done.started - time("waited");
    batch.answered = batch.done.finished + time("answering");
  }
  return batches;
}

// Gives one lane's batches in turn, and then goes round again.
class Recording {
 public:
  Recording(const std::string& name, std::size_t lane) : batches_(ReadTrace(name)) {
    std::erase_if(batches_, [lane](const TracedBatch& each) { return each.lane != lane; });
  }

  const TracedBatch& Next() { return batches_.at(next_++ % batches_.size()); }
  [[nodiscard]] double MeanSeconds() const {
    Duration sum{};
    for (const TracedBatch& batch : batches_) sum += batch.took();
    return ToSeconds(sum) / static_cast<double>(batches_.size());
  }

 private:
  std::vector<TracedBatch> batches_;
  std::size_t next_ = 0;
};

Config TwoLanes() {
  return {.isolation = Isolation::kAuto, .lanes = {{}, {}}, .models = {{.lane = 0}, {.lane = 1}}};
}

WorkerReport H200(bool obeys_grid_limit) {
  return {.device = {.kind = DeviceKind::kCuda, .sms = 132, .isolation = Isolation::kFenceGate},
          .lanes = {{.sms = 132}, {.sms = 124, .other_sms = 132, .clamp_sms = 124}},
          .models = {{}, {.obeys_grid_limit = obeys_grid_limit}}};
}

void Finish(Controller& controller, const TracedBatch& batch) {
  BatchDone done = batch.done;
  done.received = {&batch.received, 1};
  controller.Record(batch.lane, 0, done, batch.answered);
  controller.End(batch.lane, 0, batch.answered);
}

void RunCheap(Controller& controller, const TracedBatch& batch) {
  controller.Begin(0, 0, {}, batch.received);
  Finish(controller, batch);
}

std::string TraceOf(const Setting& setting) {
  if (setting.whole) return setting.gate ? "h200-dense-gate" : "h200-dense-streams";
  return std::string("h200-dense-") + (setting.clamp ? "clamp" : "fence") +
         (setting.gate ? "-gate" : "");
}

// Half a minute, in which both lanes' batches are those recorded under the setting that the
// controller has chosen. Returns the share of its throughput that `dense` keeps.
double KeptOfDense(Controller& controller) {
  constexpr int kMessages = 500;
  constexpr Duration kCheapGap = std::chrono::microseconds(500);
  std::array<std::map<std::string, Recording>, 2> recordings;
  const TimePoint start(std::chrono::hours(1));
  TimePoint now = start;
  for (int message = 0; message < kMessages; ++message) {
    const Plan plan = controller.Choose(1, {.model = 1, .bytes = 8 << 20}, /*backlog=*/true, now);
    const auto next = [&, name = TraceOf(plan.setting)](std::size_t lane) {
      return recordings.at(lane).try_emplace(name, name, lane).first->second.Next();
    };
    const TracedBatch heavy = next(1).StartingAt(now);
    controller.Begin(1, 0, plan, now);
    for (; now < heavy.done.finished; now += kCheapGap)
      RunCheap(controller, next(0).StartingAt(now));
    Finish(controller, heavy);
    now = heavy.done.finished;
  }
  return kMessages * Recording("h200-dense-streams", 1).MeanSeconds() / ToSeconds(now - start);
}

TEST(RecordedTraces, AutoLeavesAFenceThatCostsASixthForAClamp) {
  Controller controller(TwoLanes(), H200(/*obeys_grid_limit=*/true));
  EXPECT_GT(KeptOfDense(controller), 0.94);
  EXPECT_TRUE(controller.View().settings.at(0).setting.clamp);
  EXPECT_EQ(controller.View().lanes[0].state, TargetState::kMet);
  EXPECT_LE(controller.View().lanes[1].setting_changes, 3);
}

TEST(RecordedTraces, WithoutAClampAutoPaysForTheFenceToMeetTheTarget) {
  Controller controller(TwoLanes(), H200(/*obeys_grid_limit=*/false));
  EXPECT_NEAR(KeptOfDense(controller), 0.84, 0.02);
  EXPECT_EQ(controller.View().lanes[0].state, TargetState::kMet);
}

TEST(RecordedTraces, TheIdleP99ThatIsLearntUnderLoadIsNearTheTrueOne) {
  Controller controller(TwoLanes(), H200(/*obeys_grid_limit=*/false));
  std::optional<Duration> alone;
  for (const TracedBatch& batch : ReadTrace("h200-distilbert-eager")) {
    if (batch.lane == 0) {
      RunCheap(controller, batch);
      continue;
    }
    if (!alone) alone = controller.View().lanes[0].idle_p99;
    // Heavy batches ran back to back, so each one's end is the next one's beginning.
    controller.Begin(1, 0, batch.plan, batch.done.started);
    Finish(controller, batch);
    controller.Begin(1, 0, batch.plan, batch.done.finished);
  }
  const LaneView fast = controller.View().lanes[0];
  EXPECT_NEAR(ToMicros(fast.idle_p99.value()) / ToMicros(alone.value()), 1, 0.12);
  EXPECT_EQ(fast.state, TargetState::kMet);
}

}  // namespace
}  // namespace laneway

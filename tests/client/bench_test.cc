#include <algorithm>
#include <atomic>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "client/bench/heavy_loop.h"
#include "client/bench/report.h"
#include "tests/client/mock_server.h"
#include "tests/support.h"

namespace laneway::bench {
namespace {

using client::Tensor;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr auto kBadFlag = absl::StatusCode::kInvalidArgument;
constexpr auto kWrongReply = absl::StatusCode::kDataLoss;

TimePoint AtMs(int ms) { return TimePoint(std::chrono::milliseconds(ms)); }

std::vector<Tensor> Floats(const std::vector<float>& values) {
  return {Tensor::Of("y", {std::ssize(values)}, values)};
}

ServedModel Served(const std::string& name, const std::string& handler, std::int64_t width) {
  return {.metadata = {.inputs = {{"x", DataType::kFp32, {-1, width}}}},
          .status = {.name = name, .handler = handler},
          .on_gpu = true};
}

TEST(Statistics, TakesPercentilesByNearestRank) {
  std::vector<double> samples(1000);
  std::iota(samples.rbegin(), samples.rend(), 1);
  EXPECT_THAT(PercentilesOf(samples), testing::FieldsAre(500, 990, 999));
  EXPECT_THAT(PercentilesOf({7}), testing::FieldsAre(7, 7, 7));
  EXPECT_TRUE(std::isnan(PercentilesOf({}).p50));
  std::fill_n(samples.begin(), 10, kNever);
  EXPECT_EQ(PercentilesOf(samples).p99, 990);
  samples[10] = kNever;
  EXPECT_EQ(PercentilesOf(samples).p99, kNever);
}

TEST(Statistics, ArrivalsArePoisson) {
  std::mt19937_64 random;
  std::vector<Duration> times = PoissonArrivals(2000, 100'000, random);
  EXPECT_NEAR(ToSeconds(times.back()), 50, 1);
  std::adjacent_difference(times.begin(), times.end(), times.begin());
  const auto longer = std::ranges::count_if(times, [](Duration d) { return ToMicros(d) > 500; });
  EXPECT_NEAR(static_cast<double>(longer) / 100'000, std::exp(-1), 0.01);
}

TEST(Statistics, ThroughputIgnoresWhereTheWindowFalls) {
  const std::vector completions = {AtMs(0), AtMs(100), AtMs(200), AtMs(300), AtMs(400)};
  EXPECT_DOUBLE_EQ(Throughput(completions, {AtMs(1), AtMs(399)}).PerSecond(), 10);
  EXPECT_DOUBLE_EQ(Throughput(completions, {AtMs(99), AtMs(301)}).PerSecond(), 10);
}

TEST(Statistics, ThroughputCountsAStall) {
  const std::vector completions = {AtMs(0), AtMs(100), AtMs(200)};
  EXPECT_DOUBLE_EQ(Throughput(completions, {AtMs(0), AtMs(1100)}).PerSecond(), 2);
  EXPECT_EQ(Throughput(completions, {AtMs(300), AtMs(900)}).PerSecond(), 0);
}

TEST(Check, ComparesFloatsByRelativeNorm) {
  EXPECT_EQ(Must(CompareOutputs(Floats({3, 4}), Floats({3, 4}), 0)), 0);
  EXPECT_DOUBLE_EQ(Must(CompareOutputs(Floats({3, 4.5}), Floats({3, 4}), 0.11)), 0.1);
  EXPECT_THAT(CompareOutputs(Floats({3, 4.5}), Floats({3, 4}), 0.09),
              FailsWith(kWrongReply, "0.1"));
  EXPECT_THAT(CompareOutputs(Floats({1e-9F}), Floats({0}), 0.5), FailsWith(kWrongReply, "inf"));
  EXPECT_THAT(CompareOutputs(Floats({-INFINITY, 9}), Floats({-INFINITY, 4}), 0.5),
              FailsWith(kWrongReply, "1.25"));
}

TEST(Check, NeverPassesNan) {
  EXPECT_THAT(CompareOutputs(Floats({NAN, 4}), Floats({3, 4}), 0.5), FailsWith(kWrongReply, "nan"));
  EXPECT_THAT(CheckReference(Floats({1, NAN})), FailsWith(kWrongReply, "NaN at element 1"));
}

TEST(Check, WantsIntegersAndShapesExact) {
  EXPECT_THAT(CompareOutputs({Tensor::Of<int>("y", {1}, {1'000'001})},
                             {Tensor::Of<int>("y", {1}, {1'000'000})}, 0.5),
              FailsWith(kWrongReply, "differs"));
  EXPECT_THAT(CompareOutputs(Floats({3}), Floats({3, 4}), 0.5),
              FailsWith(kWrongReply, "should be"));
  EXPECT_THAT(CompareOutputs({}, Floats({3}), 0.5), FailsWith(kWrongReply, "0 outputs"));
}

TEST(Options, FindsMistakesBeforeAnythingStarts) {
  const test::ScratchDir scratch;
  EXPECT_THAT(CheckOptions({.modes = {"fense"}}), FailsWith(kBadFlag, "none, streams"));
  EXPECT_THAT(CheckOptions({.heavy = {"a", "a"}}), FailsWith(kBadFlag, "twice"));
  EXPECT_THAT(CheckOptions({.rate = 0}), FailsWith(kBadFlag, "--rate"));
  EXPECT_THAT(CheckOptions({.count = -1}), FailsWith(kBadFlag, "--count"));
  EXPECT_THAT(CheckOptions({.shapes = {"other=1x2"}}), FailsWith(kBadFlag, "score, dense"));
  EXPECT_THAT(CheckOptions({.shapes = {"dense=big"}}), FailsWith(kBadFlag, "not a shape"));
  EXPECT_THAT(CheckOptions({.tolerances = {"dense=2"}}), FailsWith(kBadFlag, "--tolerance"));
  EXPECT_THAT(CheckOptions({.json = scratch.path() / "no/such.json"}),
              FailsWith(absl::StatusCode::kNotFound, "--json"));
  EXPECT_THAT(CheckOptions({.json = scratch.path() / "new.json"}), test::IsOk());
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

TEST(Options, TellsAModelWithADotFromAnInput) {
  const Options options{.cheap = "net", .heavy = {"net.v2"}};
  const std::vector<std::string> flags = {"net.v2=1", "net.x=2", "net.v2.x=3"};
  using testing::FieldsAre;
  EXPECT_THAT(SettingsOf("net", flags, options), ElementsAre(FieldsAre("x", "2")));
  EXPECT_THAT(SettingsOf("net.v2", flags, options),
              ElementsAre(FieldsAre("", "1"), FieldsAre("x", "3")));
}

TEST(Options, PaceSuitsTheCheapModelUnlessGiven) {
  const auto pace = [](const Options& options, const char* handler) {
    const Pace chosen = ChoosePace(options, true, handler);
    return std::pair(chosen.rate, chosen.count);
  };
  EXPECT_THAT(pace({}, "mlp"), testing::Pair(2000, 10'000));
  EXPECT_THAT(pace({}, "torch"), testing::Pair(190, 3000));
  EXPECT_THAT(pace({.quick = true, .rate = 5, .count = 80}, "mlp"), testing::Pair(5, 80));
}

TEST(Workload, CheapRequestsAreSingleRowsThatDiffer) {
  std::set<std::string> distinct;
  const auto requests = Must(MakeRequests(Served("score", "mlp", 8), Role::kCheap, {}));
  for (const client::Request& request : requests) {
    EXPECT_THAT(request.inputs.at(0).shape, ElementsAre(1, 8));
    distinct.insert(request.inputs.at(0).data);
  }
  EXPECT_EQ(distinct.size(), 32);
}

TEST(Workload, HeavyRequestsHaveTheirUsualSizeUnlessGiven) {
  const ServedModel nbody = Served("nbody", "nbody", 4);
  const Tensor bodies = Must(MakeRequests(nbody, Role::kHeavy, {})).at(0).inputs.at(0);
  EXPECT_THAT(bodies.shape, ElementsAre(262'144, 4));
  EXPECT_GT(std::ranges::min(bodies.Values<float>()), 0);
  const auto small = Must(MakeRequests(nbody, Role::kHeavy, {.shapes = {"nbody.x=9x4"}}));
  EXPECT_THAT(small.at(0).inputs.at(0).shape, ElementsAre(9, 4));
  EXPECT_THAT(MakeRequests(nbody, Role::kHeavy, {.shapes = {"nbody.z=9x4"}}),
              FailsWith(kBadFlag, "no input 'z'"));
}

TEST(Workload, OnlyHalfPrecisionHasALooseTolerance) {
  ServedModel model = Served("dense", "mlp", 8);
  model.status.description = "3 layers, fp32, 1 MiB";
  EXPECT_LT(ToleranceFor(model, {}), 1e-3);
  model.status.description = "3 layers, fp16, 1 MiB";
  EXPECT_EQ(ToleranceFor(model, {}), 0.02);
  EXPECT_EQ(ToleranceFor(model, {.tolerances = {"dense=0.5"}}), 0.5);
}

TEST(HeavyLoop, ItsReportSurvivesThePipe) {
  const HeavyReport report{{AtMs(1), AtMs(5)}, {2, 1, 0.25, "a wrong reply: so"}};
  const HeavyReport parsed = Must(ParseHeavyReport(FormatHeavyReport(report)));
  EXPECT_EQ(parsed.completions, report.completions);
  EXPECT_THAT(parsed.tally, testing::FieldsAre(2, 1, 0.25, "a wrong reply: so"));
  EXPECT_EQ(Must(ParseHeavyReport(FormatHeavyReport({}))).tally.errors(), 0);
  EXPECT_FALSE(ParseHeavyReport("3 1").ok());
}

TEST(CheapDriver, CountsRefusedAndWrongRepliesHoweverItWaits) {
  for (const auto waiting : {CheapDriver::Waiting::kPoll, CheapDriver::Waiting::kSleep}) {
    std::atomic<int> to_spoil = 0;
    const test::MockServer server([&](inference::ModelInferResponse& reply) {
      const int turn = to_spoil--;
      if (turn > 2) return absl::UnavailableError("full");
      if (turn > 0) reply.set_raw_output_contents(0, std::string(8, '\0'));
      return absl::OkStatus();
    });
    const Workload workload = Must(PrepareWorkload(server.target(), {.models = {{"twice"}}},
                                                   "twice", Role::kCheap, {.cheap = "twice"}));
    to_spoil = 5;
    CheapDriver driver(server.target(), workload, CheapDriver::Replies::kChecked, waiting);
    const CheapSamples samples = Must(driver.Run({.rate = 1000}, 50)).samples;
    EXPECT_EQ(samples.latency.size(), 50);
    EXPECT_EQ(std::ranges::count(samples.latency, kNever), 3);
    EXPECT_GE(std::ranges::min(samples.late), 0);
    EXPECT_EQ(samples.compute, std::vector<double>(47, 2500));
    EXPECT_THAT(samples.tally, testing::FieldsAre(3, 2, 0, HasSubstr("wrong")));
  }
}

Results TwoModes() {
  Results results{.device = {.kind = "cuda", .name = "card"}, .cheap_model = "score"};
  results.idle.latency = {100, 200};
  results.floor.latency = {80, 100};
  results.alone["dense"] = {.messages = {20, 1}, .busy = {0.99, 1}};
  results.loaded = {
      {"none", "none", "dense", 132, {.latency = {5, kNever}, .tally = {1}}, {{20, 1}}},
      {"fence", "fence", "dense", 124, {.latency = {150, 250}}, {{18, 1}, {0, 2}}}};
  return results;
}

std::string Squeezed(std::string text) {
  std::erase(text, ' ');
  return text;
}

TEST(Report, TableHasTheRatios) {
  Results results = TwoModes();
  const std::string text = Squeezed(MarkdownReport(results));
  EXPECT_THAT(text, HasSubstr("|dense|none|5|inf|inf|100%|132|1|"));
  EXPECT_THAT(text, HasSubstr("|dense|fence|150|250|1.25|90%|124|2(2wrong)|"));
  EXPECT_THAT(text, HasSubstr("|Idle÷floor|1.25|2.00|"));
  results.alone["dense"].busy = {0.89, 1};
  EXPECT_THAT(Squeezed(MarkdownReport(results)), HasSubstr("|dense(void)|fence|"));
}

TEST(Report, JsonHasTheFixedFields) {
  Results results = TwoModes();
  const auto json = nlohmann::json::parse(JsonReport(results));
  EXPECT_EQ(json.at("device"), "card");
  EXPECT_EQ(json.at("floor_p50_us"), 80);
  EXPECT_EQ(json.at("floor_p99_us"), 100);
  EXPECT_TRUE(json.at("rows").at(0).at("p99_us").is_null());
  const auto wanted = nlohmann::json::parse(R"({"isolation": "fence", "cheap": "score",
      "heavy": "dense", "idle_p50_us": 100, "idle_p99_us": 200, "p50_us": 150, "p99_us": 250,
      "heavy_kept": 0.9, "errors": 2, "wrong": 2, "void": false})");
  for (const auto& field : wanted.items()) {
    EXPECT_EQ(json.at("rows").at(1).at(field.key()), field.value()) << field.key();
  }
  results.floor = {};
  EXPECT_TRUE(nlohmann::json::parse(JsonReport(results)).at("floor_p50_us").is_null());
}

}  // namespace
}  // namespace laneway::bench

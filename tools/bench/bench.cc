#include "tools/bench/bench.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "core/base/status.h"
#include "core/base/text.h"
#include "tools/bench/default_models.h"
#include "tools/bench/interrupt.h"
#include "tools/bench/page/page.h"
#include "tools/bench/report.h"
#include "tools/bench/scenarios/scenarios.h"

namespace laneway::bench {
namespace {

struct ModeScenario {
  Scenario scenario;
  absl::Status (*measure)(Harness&, const Mode&, const std::string&);
};
constexpr std::array<ModeScenario, 4> kModeScenarios = {{{Scenario::kSteady, MeasureSteady},
                                                         {Scenario::kRare, MeasureRare},
                                                         {Scenario::kChanging, MeasureChanging},
                                                         {Scenario::kQuiet, MeasureQuiet}}};

class Benchmark {
 public:
  Benchmark(const Options& options, std::ostream& progress) : harness_(options, progress) {}

  absl::Status Run();
  [[nodiscard]] const Results& results() { return harness_.results(); }

 private:
  [[nodiscard]] bool Has(Scenario scenario) const { return Wants(harness_.options(), scenario); }

  absl::Status Start();
  absl::Status MeasureBetweenModes(std::size_t round);
  absl::Status MeasureMode(const Mode& mode);
  absl::Status MeasureModes();

  Harness harness_;
  std::vector<Mode> modes_;
  std::vector<std::string> failed_;  // Modes.
  std::string bare_address_;
  std::vector<CheapSamples> idle_segments_;
  std::vector<CheapSamples> floor_segments_;

  // The drivers come last, since a server that is stopping waits for its open connections.
  std::unique_ptr<Server> floor_;
  std::unique_ptr<Server> bare_;
  std::unique_ptr<CheapDriver> idle_driver_;
  std::unique_ptr<CheapDriver> floor_driver_;
};

absl::Status Benchmark::Start() {
  const Options& options = harness_.options();
  if (!options.target && Has(Scenario::kSaturated)) {
    LANEWAY_ASSIGN_OR_RETURN(bare_, Server::StartFloor(options, Server::Floor::kBare));
  }
  LANEWAY_RETURN_IF_ERROR(harness_.Start());
  if (Has(Scenario::kSteady) || Has(Scenario::kRare) || Has(Scenario::kChanging)) {
    idle_driver_ = harness_.NewCheapDriver(harness_.baseline());
  }
  // The floor has only a worker, which runs neither of these.
  const std::string& handler = harness_.cheap().handler;
  if (!options.target && Has(Scenario::kSteady) && handler != "python" && handler != "pipeline") {
    LANEWAY_ASSIGN_OR_RETURN(floor_, Server::StartFloor(options, Server::Floor::kLaunching));
    LANEWAY_ASSIGN_OR_RETURN(const std::string address, floor_->AwaitAddress());
    floor_driver_ = harness_.NewCheapDriver(address, CheapDriver::Replies::kIgnored);
  }
  if (bare_) {
    LANEWAY_ASSIGN_OR_RETURN(bare_address_, bare_->AwaitAddress());
  }
  LANEWAY_ASSIGN_OR_RETURN(modes_, ParseModes(options.modes));
  if (options.target) modes_ = {{*harness_.results().target_isolation}};
  return absl::OkStatus();
}

// There is a round before each mode, and one after the last.
absl::Status Benchmark::MeasureBetweenModes(std::size_t round) {
  constexpr std::size_t kMaxGapsAlone = 4;
  Results& results = harness_.results();
  const std::size_t last = modes_.size();
  const std::size_t count = DivideUp(harness_.profile().count, last + 1);
  if (idle_driver_) {
    LANEWAY_RETURN_IF_ERROR(
        MeasureUnloaded(harness_, "idle", *idle_driver_, count, idle_segments_.emplace_back()));
    results.idle = PoolWithoutSlowest(idle_segments_);
  }
  if (floor_driver_) {
    LANEWAY_RETURN_IF_ERROR(
        MeasureUnloaded(harness_, "floor", *floor_driver_, count, floor_segments_.emplace_back()));
    results.floor = PoolWithoutSlowest(floor_segments_);
  }
  // A program is slow to start. But one that is bound by the host drifts with the host's speed.
  if (round == 0 || (!results.quick && (round == last / 2 || round == last))) {
    LANEWAY_RETURN_IF_ERROR(MeasureProgramsAlone(harness_));
  }
  const std::size_t stride = results.quick ? last : DivideUp(last, kMaxGapsAlone);
  const bool wanted = Has(Scenario::kSteady) || Has(Scenario::kQuiet);
  return wanted && (round % stride == 0 || round == last) ? MeasureAlone(harness_)
                                                          : absl::OkStatus();
}

absl::Status Benchmark::MeasureMode(const Mode& mode) {
  const bool is_baseline = mode == Mode{kBaselineMode} && std::ranges::count(modes_, mode) == 1;
  for (const ModeScenario& each : kModeScenarios) {
    if (!Has(each.scenario)) continue;
    const auto measure = [&](const std::string& address) {
      return each.measure(harness_, mode, address);
    };
    const bool reuse = is_baseline && each.scenario == Scenario::kSteady;
    LANEWAY_RETURN_IF_ERROR(reuse ? measure(harness_.baseline())
                                  : harness_.OnServer(mode, measure));
  }
  return absl::OkStatus();
}

absl::Status Benchmark::MeasureModes() {
  if (Has(Scenario::kRare)) LANEWAY_RETURN_IF_ERROR(MeasureSolo(harness_));
  for (std::size_t i = 0; i < modes_.size(); ++i) {
    LANEWAY_RETURN_IF_ERROR(MeasureBetweenModes(i));
    harness_.LogProgress(Cat("mode ", i + 1, " of ", modes_.size(), ": ", modes_[i].Name()));
    // A mode that this machine lacks should not cost the others their results.
    if (const absl::Status status = MeasureMode(modes_[i]); !status.ok()) {
      LANEWAY_RETURN_IF_ERROR(Interruption());
      harness_.LogProgress(std::string(status.message()));
      failed_.push_back(modes_[i].Name());
    }
  }
  return MeasureBetweenModes(modes_.size());
}

absl::Status Benchmark::Run() {
  LANEWAY_RETURN_IF_ERROR(Start());
  if (Has(Scenario::kIdle) && !idle_driver_) LANEWAY_RETURN_IF_ERROR(MeasureIdle(harness_));
  if (Has(Scenario::kSparse)) LANEWAY_RETURN_IF_ERROR(MeasureSparse(harness_));
  if (Has(Scenario::kSaturated)) LANEWAY_RETURN_IF_ERROR(MeasureSaturated(harness_, bare_address_));
  if (bare_) LANEWAY_RETURN_IF_ERROR(bare_->Stop());
  if (WantsHeavyLoads(harness_.options())) LANEWAY_RETURN_IF_ERROR(MeasureModes());
  idle_driver_.reset();
  floor_driver_.reset();
  LANEWAY_RETURN_IF_ERROR(harness_.Stop());
  if (floor_) LANEWAY_RETURN_IF_ERROR(floor_->Stop());
  if (failed_.empty()) return absl::OkStatus();
  return absl::UnavailableError("these modes failed, for the reasons above: " +
                                absl::StrJoin(failed_, ", "));
}

}  // namespace

absl::Status RunBench(const Options& typed, std::ostream& out, std::ostream& progress) {
  LANEWAY_ASSIGN_OR_RETURN(const Options options, WithDefaultModels(typed));
  LANEWAY_RETURN_IF_ERROR(CheckOptions(options));
  if (Wants(options, Scenario::kChanging) && options.heavy.size() < 2) {
    return absl::InvalidArgumentError("--scenario changing: needs two or more models in --heavy");
  }
  CatchInterruptions();
  Benchmark benchmark(options, progress);
  absl::Status status = benchmark.Run();
  const Results& results = benchmark.results();
  if (results.empty()) return status;

  Report report = ReportOf(results);
  if (!status.ok())
    report.notes.push_back(OneLine(Cat("This run is incomplete: ", status.message())));
  out << Markdown(report) << std::flush;
  status.Update(WriteReport("--json", options.json, JsonReport(results)));
  status.Update(
      WriteReport("--html", options.html, HtmlReport("Laneway benchmark", report, results)));
  status.Update(WriteReport("--svg", options.svg, SvgChart(results)));
  status.Update(CheckReplies(results));
  return status;
}

}  // namespace laneway::bench

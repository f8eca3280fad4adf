#include "client/bench/bench.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <fstream>

#include "client/bench/interrupt.h"
#include "client/bench/report.h"
#include "client/bench/servers.h"
#include "client/commands/format.h"
#include "core/cores.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

// The whole device, and no isolation.
constexpr const char* kBaselineMode = "streams";
// The fewest heavy messages that a segment alone has time for.
constexpr int kFewestAlone = 4;

std::string LatencySummary(const CheapSamples& samples) {
  const Percentiles latency = PercentilesOf(samples.latency);
  return Cat("p50 ", client::RoundedMicros(latency.p50), ", p99 ",
             client::RoundedMicros(latency.p99));
}

std::string HeavySummary(const HeavySamples& samples) {
  return absl::StrFormat("%.1f a second", samples.messages.PerSecond());
}

class Benchmark {
 public:
  Benchmark(const Options& options, std::ostream& progress)
      : options_(&options), progress_(&progress) {}

  absl::Status Run();
  [[nodiscard]] const Results& results() const { return results_; }

 private:
  absl::Status StartBaseline();
  absl::Status Prepare();
  absl::Status MeasureUnloaded(std::size_t round);
  absl::Status MeasureAlone(const HeavyDriver& heavy);
  absl::Status MeasureMode(const std::string& mode);
  absl::Status MeasureLoads(const std::string& mode, const std::string& target);

  [[nodiscard]] std::unique_ptr<CheapDriver> NewCheapDriver(const std::string& target,
                                                            CheapDriver::Replies replies) const;
  void Say(const std::string& text) const;

  const Options* options_;
  std::ostream* progress_;
  TimePoint started_ = Clock::now();
  Results results_;
  std::vector<std::string> modes_;
  Workload cheap_;
  std::vector<HeavyDriver> heavy_;
  std::string baseline_address_;

  // The drivers come last, since a server that is stopping waits for its open connections.
  std::unique_ptr<Subcommand> baseline_;
  std::unique_ptr<Subcommand> floor_;
  std::unique_ptr<CheapDriver> idle_driver_;
  std::unique_ptr<CheapDriver> floor_driver_;
};

void Benchmark::Say(const std::string& text) const {
  *progress_ << absl::StrFormat("[%4.0f s] %s\n", ToSeconds(Clock::now() - started_), text)
             << std::flush;
}

std::unique_ptr<CheapDriver> Benchmark::NewCheapDriver(const std::string& target,
                                                       CheapDriver::Replies replies) const {
  return std::make_unique<CheapDriver>(
      target, cheap_, replies,
      results_.polling ? CheapDriver::Waiting::kPoll : CheapDriver::Waiting::kSleep);
}

absl::Status Benchmark::StartBaseline() {
  if (options_->target) {
    baseline_address_ = *options_->target;
    return absl::OkStatus();
  }
  Say("starting the baseline server and the floor");
  LANEWAY_ASSIGN_OR_RETURN(baseline_, StartServer(*options_, kBaselineMode));
  LANEWAY_ASSIGN_OR_RETURN(floor_, StartFloor(*options_));
  LANEWAY_ASSIGN_OR_RETURN(baseline_address_, AwaitAddress(*baseline_));
  return absl::OkStatus();
}

absl::Status Benchmark::Prepare() {
  LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(baseline_address_));
  const auto prepare = [&](const std::string& model, Role role) -> absl::StatusOr<Workload> {
    auto workload = PrepareWorkload(baseline_address_, server, model, role, *options_);
    if (!workload.ok()) return WithContext(workload.status(), Cat("model ", Quote(model)));
    Say(Cat(model, ": ", workload->inputs, " takes ",
            client::RoundedMicros(ToMicros(workload->compute_time)), " in lane ",
            OneLine(workload->lane)));
    return workload;
  };
  LANEWAY_ASSIGN_OR_RETURN(cheap_, prepare(options_->cheap, Role::kCheap));
  for (const std::string& model : options_->heavy) {
    LANEWAY_ASSIGN_OR_RETURN(Workload workload, prepare(model, Role::kHeavy));
    results_.alone[model].inputs = workload.inputs;
    LANEWAY_ASSIGN_OR_RETURN(HeavyDriver driver, HeavyDriver::Create(std::move(workload)));
    heavy_.push_back(std::move(driver));
  }

  const auto cheap = std::ranges::find(server.models, cheap_.model, &client::ModelStatus::name);
  results_.pace = ChoosePace(*options_, server.device.kind == "cuda", cheap->handler);
  results_.device = server.device;
  results_.quick = options_->quick;
  results_.polling = UsableCores() >= kCoresToPoll;
  results_.cheap_model = cheap_.model;
  results_.cheap_inputs = cheap_.inputs;
  idle_driver_ = NewCheapDriver(baseline_address_, CheapDriver::Replies::kChecked);
  if (options_->target) {
    results_.target_isolation = server.isolation;
    modes_ = {OneLine(server.isolation)};
    return absl::OkStatus();
  }
  for (const std::string& mode : options_->modes) modes_.push_back(absl::AsciiStrToLower(mode));
  LANEWAY_ASSIGN_OR_RETURN(const std::string floor_address, AwaitAddress(*floor_));
  floor_driver_ = NewCheapDriver(floor_address, CheapDriver::Replies::kIgnored);
  return absl::OkStatus();
}

absl::Status Benchmark::MeasureAlone(const HeavyDriver& heavy) {
  const Workload& load = heavy.workload();
  const Duration length = std::max(results_.pace.heavy_alone, kFewestAlone * load.compute_time);
  BusyWindow watched;
  const auto watch = [&]() -> absl::StatusOr<std::vector<Window>> {
    LANEWAY_ASSIGN_OR_RETURN(watched, WatchLane(baseline_address_, load.lane, length));
    return std::vector{watched.window};
  };
  LANEWAY_ASSIGN_OR_RETURN(const HeavySamples samples,
                           heavy.RunDuring(baseline_address_, results_.pace.heavy_warm_up, watch));
  HeavyAlone& alone = results_.alone[load.model];
  alone.messages += samples.messages;
  alone.busy += watched.busy;
  alone.tally += samples.tally;
  Say(absl::StrFormat("%s alone: %s, device %.0f%% busy", load.model, HeavySummary(samples),
                      100 * watched.busy.PerSecond()));
  return absl::OkStatus();
}

// There is a round before each mode, and one after the last.
absl::Status Benchmark::MeasureUnloaded(std::size_t round) {
  const std::size_t rounds = modes_.size() + 1;
  const std::size_t count = (results_.pace.count + rounds - 1) / rounds;
  LANEWAY_ASSIGN_OR_RETURN(const CheapPeriod idle, idle_driver_->Run(results_.pace, count));
  results_.idle += idle.samples;
  Say("idle: " + LatencySummary(idle.samples));
  if (floor_driver_) {
    LANEWAY_ASSIGN_OR_RETURN(const CheapPeriod floor, floor_driver_->Run(results_.pace, count));
    results_.floor += floor.samples;
    Say("floor: " + LatencySummary(floor.samples));
  }
  if (options_->quick && round != 0 && round != modes_.size()) return absl::OkStatus();
  for (const HeavyDriver& heavy : heavy_) LANEWAY_RETURN_IF_ERROR(MeasureAlone(heavy));
  return absl::OkStatus();
}

absl::Status Benchmark::MeasureLoads(const std::string& mode, const std::string& target) {
  LANEWAY_ASSIGN_OR_RETURN(const client::ServerStatus server, StatusOf(target));
  const auto driver = NewCheapDriver(target, CheapDriver::Replies::kChecked);
  for (const HeavyDriver& heavy : heavy_) {
    LoadedPeriod period{.isolation = mode,
                        .isolation_in_force = server.isolation,
                        .heavy_model = heavy.workload().model};
    const auto send_cheap = [&]() -> absl::StatusOr<std::vector<Window>> {
      LANEWAY_ASSIGN_OR_RETURN(CheapPeriod cheap, driver->Run(results_.pace, results_.pace.count));
      period.cheap = std::move(cheap.samples);
      return std::move(cheap.windows);
    };
    LANEWAY_ASSIGN_OR_RETURN(period.bulk_sms, SmsOfLane(server, heavy.workload().lane));
    LANEWAY_ASSIGN_OR_RETURN(period.heavy,
                             heavy.RunDuring(target, results_.pace.heavy_warm_up, send_cheap));
    Say(Cat(mode, ", beside ", period.heavy_model, ": ", LatencySummary(period.cheap), "; heavy ",
            HeavySummary(period.heavy), "; ", period.Errors().errors(), " errors"));
    results_.loaded.push_back(std::move(period));
  }
  return absl::OkStatus();
}

absl::Status Benchmark::MeasureMode(const std::string& mode) {
  if (options_->target || mode == kBaselineMode) return MeasureLoads(mode, baseline_address_);
  LANEWAY_ASSIGN_OR_RETURN(const auto server, StartServer(*options_, mode));
  LANEWAY_ASSIGN_OR_RETURN(const std::string address, AwaitAddress(*server));
  absl::Status measured = MeasureLoads(mode, address);
  // A server that died explains whatever else went wrong.
  LANEWAY_RETURN_IF_ERROR(server->Stop());
  return measured;
}

absl::Status Benchmark::Run() {
  LANEWAY_RETURN_IF_ERROR(StartBaseline());
  LANEWAY_RETURN_IF_ERROR(Prepare());
  std::string unmeasured;
  for (std::size_t i = 0; i < modes_.size(); ++i) {
    LANEWAY_RETURN_IF_ERROR(MeasureUnloaded(i));
    Say(Cat("mode ", i + 1, " of ", modes_.size(), ": ", modes_[i]));
    // A mode that this machine lacks should not cost the others their results.
    if (const absl::Status status = MeasureMode(modes_[i]); !status.ok()) {
      LANEWAY_RETURN_IF_ERROR(Interruption());
      Say(std::string(status.message()));
      unmeasured += (unmeasured.empty() ? "" : ", ") + modes_[i];
    }
  }
  LANEWAY_RETURN_IF_ERROR(MeasureUnloaded(modes_.size()));
  idle_driver_.reset();
  floor_driver_.reset();
  if (baseline_) LANEWAY_RETURN_IF_ERROR(baseline_->Stop());
  if (floor_) LANEWAY_RETURN_IF_ERROR(floor_->Stop());
  if (unmeasured.empty()) return absl::OkStatus();
  return absl::UnavailableError(Cat("these modes failed, for the reasons above: ", unmeasured));
}

}  // namespace

absl::Status RunBench(const Options& options, std::ostream& out, std::ostream& progress) {
  LANEWAY_RETURN_IF_ERROR(CheckOptions(options));
  CatchInterruptions();
  Benchmark benchmark(options, progress);
  absl::Status status = benchmark.Run();
  const Results& results = benchmark.results();
  if (results.loaded.empty()) return status;

  out << MarkdownReport(results) << std::flush;
  if (options.json && !(std::ofstream(*options.json) << JsonReport(results) << std::flush)) {
    return SystemError(Cat("--json: cannot write ", Quote(*options.json)));
  }
  if (const Tally errors = results.Errors(); status.ok() && errors.wrong > 0) {
    return absl::DataLossError(Cat(errors.wrong, " replies were wrong, such as ", errors.cause));
  }
  return status;
}

}  // namespace laneway::bench

#include "tools/doctor/examine.h"

#include <cstdlib>

#include "tools/doctor/launch_gates.h"
#include "tools/probe_process.h"

namespace laneway {
namespace {

using probe::Topic;

// The command ends within a minute. The rest of that minute is for ending whatever hangs.
constexpr std::chrono::seconds kExperimentsLimit(40);
// What `gpu_share` leaves a bulk lane by default.
constexpr double kBulkPercent = 94;

std::optional<std::filesystem::path> AmbientDaemon() {
  const char* named = std::getenv(kMpsPipeVariable);
  const std::filesystem::path pipes = named != nullptr ? named : "/tmp/nvidia-mps";
  std::error_code ignored;
  if (pipes.empty() || !exists(pipes / "control", ignored)) return std::nullopt;
  return MpsControl(pipes).Servers().ok() ? std::optional(pipes) : std::nullopt;
}

// A probe runs its load until it is asked another question.
Found<double> SlowdownBeside(ProbeProcess& timed, ProbeProcess& other) {
  LANEWAY_ASSIGN_OR_RETURN(const double alone, timed.Ask<double>({Topic::kNarrow}));
  LANEWAY_RETURN_IF_ERROR(other.Ask({Topic::kLoadNarrow}).status());
  const Found<double> beside = timed.Ask<double>({Topic::kNarrow});
  LANEWAY_RETURN_IF_ERROR(other.Ask({Topic::kBuild}).status());
  return beside.ok() ? *beside / alone : beside;
}

Found<probe::Trial> TrialBeside(ProbeProcess& timed, ProbeProcess& other) {
  LANEWAY_RETURN_IF_ERROR(other.Ask({Topic::kLoadHeavy}).status());
  const Found<probe::Latency> latency = timed.Ask<probe::Latency>({Topic::kCheap});
  LANEWAY_RETURN_IF_ERROR(other.Ask({Topic::kBuild}).status());
  LANEWAY_RETURN_IF_ERROR(latency.status());
  return probe::Trial{*latency};
}

class Examination {
 public:
  Examination(const DoctorOptions& options, Findings& findings)
      : options_(options), found_(findings) {}

  // These probes exit before MPS starts, as EXCLUSIVE_PROCESS mode requires.
  absl::Status WithoutMps() {
    ProbeProcess first(options_.device, nullptr, {}, deadline_);
    found_.card = first.Ask<probe::Card>({Topic::kCard});
    found_.build = first.Ask({Topic::kBuild}).status();
    if (!found_.card.ok() || !found_.build.ok()) return absl::OkStatus();
    LANEWAY_RETURN_IF_ERROR(WithContext(CheckShareFits(options_.share, *found_.card), "--share"));
    // List the processes before making a context: in a container, the probe could not tell its own
    // process from the others.
    found_.others = first.Ask<std::vector<probe::Process>>({Topic::kProcesses});
    found_.ambient_daemon = AmbientDaemon();

    found_.whole = first.Ask<probe::Spread>({Topic::kSpread, "streams"});
    found_.smallest_fence = first.Ask<int>({Topic::kFenceSms});
    found_.streams_slowdown = first.Ask<double>({Topic::kStreams});
    found_.idle = first.Ask<probe::Latency>({Topic::kCheap});
    for (const char* mode : {"clamp", "fence"}) {
      found_.shares[mode] =
          first.Ask<probe::Spread>({Topic::kSpread, mode, options_.share.SmsOf(found_.card->sms)});
    }
    for (const char* mode : {"none", "streams", "priority", "clamp", "fence", "gate"}) {
      found_.trials[mode] = first.Ask<probe::Trial>({Topic::kTrial, mode});
    }
    ProbeProcess second(options_.device, nullptr, {}, deadline_);
    found_.processes_slowdown = SlowdownBeside(first, second);
    found_.trials["timeslice"] = TrialBeside(first, second);
    return absl::OkStatus();
  }

  void WithLaunchGates() { found_.launch_gates = TryLaunchGates(options_.device, deadline_); }

  // An error stands for every result that it kept from being measured.
  absl::Status WithMps() {
    const probe::Card& card = *found_.card;
    if (card.capability < kFirstMpsCapability) {
      return absl::UnimplementedError("MPS has no shares on a card before Volta");
    }
    if (Clock::now() >= deadline_) return absl::DeadlineExceededError("no time was left to try it");
    LANEWAY_ASSIGN_OR_RETURN(const MpsDaemon daemon,
                             FindDaemon(options_.mps_directory, options_.device));
    const auto client = [&](const MpsClient& limits) {
      ChildProcess::Options process;
      daemon.Admit(limits, process);
      return ProbeProcess(daemon.ClientDevice(options_.device), &daemon, std::move(process),
                          deadline_);
    };
    ProbeProcess fast = client({});
    LANEWAY_RETURN_IF_ERROR(fast.VerifyMpsClient(card).status());
    ProbeProcess bulk = client({.percent = kBulkPercent, .below_normal = true});
    LANEWAY_RETURN_IF_ERROR(bulk.VerifyMpsClient(card).status());
    found_.mps_slowdown = SlowdownBeside(fast, bulk);
    found_.trials["mps"] = TrialBeside(fast, bulk);

    ProbeProcess capped = client({.percent = MpsPercent(options_.share, card.sms)});
    const absl::Status joined = capped.VerifyMpsClient(card).status();
    found_.shares["mps"] =
        joined.ok() ? capped.Ask<probe::Spread>({Topic::kSpread, "streams"}) : joined;
    return absl::OkStatus();
  }

 private:
  const DoctorOptions& options_;
  Findings& found_;
  TimePoint deadline_ = Clock::now() + kExperimentsLimit;
};

}  // namespace

absl::StatusOr<Findings> Examine(const DoctorOptions& options) {
  Findings found{.share = options.share};
  Examination examination(options, found);
  LANEWAY_RETURN_IF_ERROR(examination.WithoutMps());
  if (!found.card.ok() || !found.build.ok()) return found;
  examination.WithLaunchGates();
  if (const absl::Status mps = examination.WithMps(); !mps.ok()) {
    found.mps_slowdown = mps;
    found.trials["mps"] = mps;
    found.shares["mps"] = mps;
  }
  return found;
}

}  // namespace laneway

#include "tools/doctor/verdicts.h"

#include <absl/strings/match.h>

#include "core/base/text.h"

namespace laneway {
namespace {

using probe::ComputeMode;

constexpr const char* kDefaultMode = "have an administrator run `nvidia-smi -c DEFAULT`";

bool Says(const absl::Status& status, const char* words) {
  return absl::StrContains(status.message(), words);
}

bool HasOtherProcesses(const Findings& found) {
  return found.others.ok() && !found.others->empty();
}

// For a card on which no kernel ran at all.
std::string RemedyForAll(const Findings& found, const absl::Status& error) {
  const ComputeMode mode = found.card->compute_mode;
  if (mode == ComputeMode::kProhibited)
    return Cat("The compute mode is PROHIBITED: ", kDefaultMode);
  if (Says(error, "no kernel image") || Says(error, "PTX")) {
    return "Build for this card, with `make CUDA_ARCH=native`";
  }
  if (mode == ComputeMode::kExclusiveProcess) {
    return Cat(
        "In EXCLUSIVE_PROCESS mode one process has the GPU. Stop it; or, if it is an MPS "
        "server, use mps with its daemon; or ",
        kDefaultMode);
  }
  if (Says(error, "out of memory")) return "Free some of the GPU's memory";
  return "See whether `nvidia-smi` works, and whether `dmesg` shows an Xid error";
}

std::string RemedyForMps(const Findings& found, const absl::Status& error) {
  if (absl::IsUnimplemented(error)) return "Use clamp or gate, or a newer card";
  if (absl::IsNotFound(error) && Says(error, "PATH"))
    return "Install it, or use fence, which needs no daemon";
  if (absl::IsPermissionDenied(error) || Says(error, "another user")) {
    return "Use a daemon and a directory of this user's own, or use fence";
  }
  if (Says(error, "cannot say whether MPS is on")) return "Upgrade the driver, or use clamp";
  if (found.ambient_daemon) {
    return Cat("Join the daemon that is running already: try `laneway doctor --mps-directory ",
               found.ambient_daemon->string(), "`");
  }
  if (!found.whole.ok()) return RemedyForAll(found, found.whole.status());
  return "Use fence, which needs no daemon. MPS needs Linux outside WSL, and a writable /dev/shm";
}

std::string RemedyFor(const std::string& mode, const Findings& found, const absl::Status& error) {
  if (mode == "mps") return RemedyForMps(found, error);
  if (!found.whole.ok()) return RemedyForAll(found, found.whole.status());
  if (mode == "timeslice" && found.card->compute_mode == ComputeMode::kExclusiveProcess) {
    return Cat("EXCLUSIVE_PROCESS mode admits one process: use mps or fence, or ", kDefaultMode);
  }
  if (mode == "fence") {
    if (Says(error, "this build")) return "Build with CUDA 12.5 or later, or use clamp";
    return Says(error, "driver") ? "Upgrade the driver, or use clamp" : "Use clamp or mps";
  }
  return RemedyForAll(found, error);
}

// Whether the mechanism ran, and yet did not do what the mode promises.
std::optional<Verdict> IneffectiveIsolation(const std::string& mode, const Findings& found,
                                            const probe::Trial& trial) {
  if (mode == "gate" && !trial.paused) {
    return Verdict{mode, false, "the heavy work never paused at its gate", "Use fence or clamp"};
  }
  // Beside a third process the slowdown says little.
  if (mode == "mps" && found.mps_slowdown.ok() && !Overlaps(*found.mps_slowdown) &&
      !HasOtherProcesses(found)) {
    return Verdict{mode, false, "its clients are time-sliced", "Use fence or clamp"};
  }
  const auto share = found.shares.find(mode);
  if (share == found.shares.end() || !share->second.ok()) return std::nullopt;
  const probe::Spread& spread = *share->second;
  // MPS rounds a tiny share up to a pair of SMs.
  const int allowed = std::max(found.share.SmsOf(found.card->sms), 2);
  if (spread.busy_sms <= allowed + 2) return std::nullopt;
  return Verdict{mode, false, Cat("a share of ", allowed, " SMs kept ", spread.busy_sms, " busy"),
                 mode == "clamp" ? "Use fence" : "Upgrade the driver, or use clamp"};
}

Verdict JudgeMode(const std::string& mode, const Findings& found) {
  const Found<probe::Trial>& trial = found.trials.at(mode);
  if (!trial.ok()) {
    return {mode, false, std::string(trial.status().message()),
            RemedyFor(mode, found, trial.status())};
  }
  if (std::optional<Verdict> broken = IneffectiveIsolation(mode, found, *trial)) return *broken;
  Verdict verdict{mode, true};
  // Spare SMs should keep a request far below the half millisecond of one heavy block.
  constexpr double kMaxDelayUs = 250;
  if (found.shares.contains(mode) && found.idle.ok() &&
      trial->latency.median_us > found.idle->median_us + kMaxDelayUs) {
    verdict.cause = "the cheap request still waited";
  }
  return verdict;
}

// The server's auto confines by fence, or else by clamp, and always has gates.
Verdict JudgeAuto(const Findings& found) {
  const bool fenced = found.trials.at("fence").ok();
  const char* confinement = fenced ? "fence" : "clamp";
  for (const char* needed : {confinement, "gate"}) {
    const Verdict part = JudgeMode(needed, found);
    if (!part.works) return {"auto", false, part.cause, part.remedy};
  }
  return {"auto", true, Cat("chooses among ", confinement, ", gates and slices")};
}

}  // namespace

bool Overlaps(double slowdown) { return slowdown < 1.3; }

std::vector<Verdict> Judge(const Findings& found) {
  std::vector<Verdict> verdicts;
  for (const char* mode :
       {"none", "streams", "timeslice", "priority", "clamp", "fence", "gate", "mps"}) {
    verdicts.push_back(JudgeMode(mode, found));
  }
  verdicts.push_back(JudgeAuto(found));
  return verdicts;
}

std::vector<std::string> Cautions(const Findings& found) {
  std::vector<std::string> cautions;
  if (HasOtherProcesses(found)) {
    cautions.emplace_back(
        "Other processes have this GPU. Their work time-slices with a server's, which no mode can "
        "prevent, and it disturbs these measurements. Stop them, or start them with `laneway run "
        "--lane`.");
  }
  if (!found.launch_gates.ok() && found.launch_gates.status() != NotTried()) {
    cautions.emplace_back(
        "Without launch gates, `laneway run --lane` and Python models in later lanes will not "
        "work. Detach any profiler, and use a driver that is as new as the build's CUDA Toolkit.");
  }
  if (found.ambient_daemon) {
    cautions.push_back(Cat("An MPS daemon is running in ", *found.ambient_daemon,
                           ", and CUDA programs started from here become its clients."));
  }
  if (found.streams_slowdown.ok() && !Overlaps(*found.streams_slowdown) &&
      !HasOtherProcesses(found)) {
    cautions.emplace_back(
        "Streams do not overlap, so no mode within one process can help. Unset "
        "CUDA_LAUNCH_BLOCKING and CUDA_DEVICE_MAX_CONNECTIONS, and detach any profiler.");
  }
  if (found.card->capability < 75) {
    cautions.emplace_back(
        "Of PyTorch's wheels, only those for CUDA 12.6 (cu126) have kernels for this card. Build "
        "the torch handler against one of those.");
  }
  if (found.card->capability < 80) {
    cautions.emplace_back(
        "AOTInductor compiles with Triton, which supports sm_80 and later, so exporting a .pt2 for "
        "this card may fail. TorchScript needs no such compiler.");
  }
  return cautions;
}

std::string WhyNoGpu(const Findings& found) {
  return std::string(found.card.ok() ? found.build.message() : found.card.status().message());
}

}  // namespace laneway

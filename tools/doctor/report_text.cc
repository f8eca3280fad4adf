#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/base/units.h"
#include "tools/doctor/report.h"
#include "tools/doctor/verdicts.h"

namespace laneway {
namespace {

std::string Row(const std::string& label, const std::string& text) {
  std::string row = absl::StrFormat("  %-17s%s", label, OneLine(text));
  absl::StripTrailingAsciiWhitespace(&row);
  return row + '\n';
}

template <typename T, typename Show>
std::string Shown(const Found<T>& found, Show show) {
  return found.ok() ? show(*found) : Cat("not measured: ", found.status().message());
}

std::string ShowProcesses(const std::vector<probe::Process>& processes) {
  if (processes.empty()) return "none";
  return absl::StrJoin(processes, ", ", [](std::string* out, const probe::Process& each) {
    *out += Cat(each.name.empty() ? "a hidden process" : Quote(each.name), " (pid ", each.pid,
                each.memory > 0 ? Cat(", ", each.memory >> 20U, " MiB") : "",
                each.mps_client ? ", MPS client)" : ")");
  });
}

std::string CardRows(const probe::Card& card) {
  return Cat(
      "Machine\n",
      Row("GPU", Cat(card.name, ", sm_", card.capability, ", ", card.sms, " SMs, ",
                     card.memory >> 20U, " MiB")),
      Row("driver", Cat(card.driver, card.driver.empty() ? "" : ", ", "for CUDA ", card.cuda)),
      Row("compute mode", nlohmann::json(card.compute_mode).get<std::string>()));
}

std::string OverlapRows(const Findings& found) {
  const auto show = [](double slowdown) {
    return absl::StrFormat("%-13s%.2f times as long as alone",
                           Overlaps(slowdown) ? "overlap" : "time-sliced", slowdown);
  };
  return Cat("\nTwo kernels at once, each on one SM\n",
             Row("streams", Shown(found.streams_slowdown, show)),
             Row("processes", Shown(found.processes_slowdown, show)),
             Row("MPS clients", Shown(found.mps_slowdown, show)));
}

std::string ShareRows(const Findings& found) {
  std::string rows = Cat("\nA share of ", FormatShare(found.share), ", which asks for ",
                         found.share.SmsOf(found.card->sms), " SMs\n");
  for (const auto& [mode, share] : found.shares) {
    rows += Row(mode, Shown(share, [&](const probe::Spread& spread) {
                  std::string text =
                      Cat(spread.granted_sms, " SMs granted, ", spread.busy_sms, " seen busy");
                  if (!found.whole.ok()) return text;
                  return text + absl::StrFormat(
                                    ", %.0f%% of the whole GPU's throughput",
                                    100 * spread.tiles_per_second / found.whole->tiles_per_second);
                }));
  }
  return rows;
}

std::string ShowLatency(const probe::Latency& latency) {
  return absl::StrFormat("%6.0f us %6.0f us", latency.median_us, latency.worst_us);
}

std::string ModeRows(const Findings& found, const std::vector<Verdict>& verdicts) {
  const auto columns = [](const std::string& works, const std::string& times,
                          const std::string& note) {
    return absl::StrFormat("%-5s%19s  %s", works, times, note);
  };
  std::string rows = "\nModes, and a cheap request's time beside heavy kernels\n" +
                     Row("", columns("works", "median     worst", ""));
  if (found.idle.ok()) rows += Row("(idle GPU)", columns("", ShowLatency(*found.idle), ""));
  for (const Verdict& verdict : verdicts) {
    const auto trial = found.trials.find(verdict.mode);
    const bool timed = trial != found.trials.end() && trial->second.ok();
    rows += Row(verdict.mode, columns(verdict.works ? "yes" : "NO",
                                      timed ? ShowLatency(trial->second->latency) : "",
                                      verdict.works ? verdict.cause : ""));
  }
  return rows;
}

// Modes that fail alike share a paragraph.
std::string RemedyParagraphs(const std::vector<Verdict>& verdicts) {
  std::vector<std::pair<std::string, std::string>> paragraphs;  // The modes, and the text.
  for (const Verdict& verdict : verdicts) {
    if (verdict.works) continue;
    const std::string text = Cat(OneLine(verdict.cause), ".\n  ", OneLine(verdict.remedy), ".\n");
    const auto same =
        std::ranges::find(paragraphs, text, &decltype(paragraphs)::value_type::second);
    if (same == paragraphs.end()) {
      paragraphs.emplace_back(verdict.mode, text);
    } else {
      same->first += ", " + verdict.mode;
    }
  }
  std::string all;
  for (const auto& [modes, text] : paragraphs) all += Cat('\n', modes, " will not work: ", text);
  return all;
}

}  // namespace

std::string DoctorText(const Findings& found) {
  std::string text = found.card.ok() ? CardRows(*found.card) : "";
  if (!found.card.ok() || !found.build.ok()) {
    return Cat(text, text.empty() ? "" : "\n", "No GPU can be used: ", OneLine(WhyNoGpu(found)),
               ".\n`laneway serve` will use the CPU device.\n");
  }
  text += Row("SM granularity", Shown(found.smallest_fence, [](int sms) {
                return Cat("a fence is made of groups of ", sms, " SMs");
              }));
  text += Row("other processes", Shown(found.others, ShowProcesses));
  text += Row("launch gates", Shown(found.launch_gates, [](const LaunchGateTrial& trial) {
                return absl::StrFormat(
                    "work: a program's request takes %.0f us, and up to %.0f us at a closed gate",
                    trial.open.median_us, trial.closed.worst_us);
              }));
  const std::vector<Verdict> verdicts = Judge(found);
  text += OverlapRows(found) + ShareRows(found) + ModeRows(found, verdicts) +
          RemedyParagraphs(verdicts);
  for (const std::string& caution : Cautions(found)) text += Cat('\n', caution, '\n');
  return text;
}

}  // namespace laneway

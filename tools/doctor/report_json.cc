#include "core/base/units.h"
#include "tools/doctor/report.h"
#include "tools/doctor/verdicts.h"

namespace laneway {
namespace {

using nlohmann::json;

template <typename T, typename Convert>
json JsonOf(const Found<T>& found, Convert convert) {
  if (found.ok()) return convert(*found);
  return json::object({{"error", std::string(found.status().message())}});
}

template <typename T>
json JsonOf(const Found<T>& found) {
  return JsonOf(found, [](const T& value) { return json(value); });
}

json OverlapJson(const Found<double>& found) {
  return JsonOf(found, [](double slowdown) {
    return json::object({{"overlap", Overlaps(slowdown)}, {"slowdown", slowdown}});
  });
}

json ShareJson(const Findings& found) {
  json share = {{"asked", FormatShare(found.share)}, {"sms", found.share.SmsOf(found.card->sms)}};
  for (const auto& [mode, result] : found.shares) {
    share[mode] = JsonOf(result, [&](const probe::Spread& spread) {
      json granted = {{"granted_sms", spread.granted_sms}, {"busy_sms", spread.busy_sms}};
      if (found.whole.ok()) {
        granted["throughput"] = spread.tiles_per_second / found.whole->tiles_per_second;
      }
      return granted;
    });
  }
  return share;
}

json ModesJson(const Findings& found) {
  json modes;
  for (const Verdict& verdict : Judge(found)) {
    json& mode = modes[verdict.mode];
    const auto trial = found.trials.find(verdict.mode);
    if (trial != found.trials.end() && trial->second.ok()) mode = trial->second->latency;
    mode["works"] = verdict.works;
    if (!verdict.cause.empty()) mode[verdict.works ? "note" : "cause"] = verdict.cause;
    if (!verdict.works) mode["remedy"] = verdict.remedy;
  }
  return modes;
}

json LaunchGatesJson(const Found<LaunchGateTrial>& trial) {
  if (!trial.ok()) return {{"works", false}, {"cause", trial.status().message()}};
  return {{"works", true}, {"open", trial->open}, {"closed", trial->closed}};
}

}  // namespace

std::string DoctorJson(const Findings& found) {
  const bool usable = found.card.ok() && found.build.ok();
  json report = {{"usable", usable}, {"gpu", nullptr}};
  if (found.card.ok()) {
    report["gpu"] = *found.card;
    for (const char* only_in_context : {"free_memory", "mps_client"})
      report["gpu"].erase(only_in_context);
  }
  if (usable) {
    report["smallest_fence_sms"] = JsonOf(found.smallest_fence);
    report["other_processes"] = JsonOf(found.others);
    report["concurrency"] = {{"streams", OverlapJson(found.streams_slowdown)},
                             {"processes", OverlapJson(found.processes_slowdown)},
                             {"mps", OverlapJson(found.mps_slowdown)}};
    report["share"] = ShareJson(found);
    report["idle"] = JsonOf(found.idle);
    report["modes"] = ModesJson(found);
    report["launch_gates"] = LaunchGatesJson(found.launch_gates);
    report["cautions"] = Cautions(found);
  } else {
    report["cause"] = WhyNoGpu(found);
  }
  return report.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace laneway

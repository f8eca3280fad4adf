#include "client/commands/status.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "client/commands/format.h"
#include "client/commands/json.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway::client {
namespace {

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

std::string LatencyCell(const Latency& latency, double micros) {
  return latency.count == 0 ? "-" : RoundedMicros(micros);
}

std::string DeviceLine(const DeviceStatus& device) {
  if (device.kind != "cuda") {
    return Cat(device.kind, ", ", device.name, ", ", device.sms, " cores");
  }
  return Cat("cuda:", device.index, ", ", device.name, ", ", device.sms, " SMs, ",
             RoundedBytes(device.memory_used_bytes), " of ", RoundedBytes(device.memory_bytes),
             " in use");
}

const char* SmsHeading(const ServerStatus& status) {
  return status.device.kind == "cuda" ? "SMS" : "CORES";
}

std::string BusyCell(const LaneStatus& lane) {
  std::string busy = absl::StrFormat("%.1f s", lane.busy_seconds);
  if (lane.paused_seconds <= 0) return busy;
  return busy + absl::StrFormat(" (%.1f s paused)", lane.paused_seconds);
}

// The target as it was configured, and the duration that it resolves to.
std::string TargetInWords(const LaneStatus& lane) {
  if (lane.target_us <= 0) return OrDash(lane.p99_target);
  const std::string time = RoundedMicros(lane.target_us);
  return lane.p99_target.ends_with('x') ? Cat(time, " (", lane.p99_target, " idle)") : time;
}

Table LaneTable(const ServerStatus& status) {
  Table table = {{"LANE", SmsHeading(status), "SHARE", "QUEUE", "BYTES", "BUSY", "P50", "P99",
                  "TARGET", "OUTCOMES"}};
  for (const LaneStatus& lane : status.lanes) {
    std::vector<std::string> outcomes;
    for (const auto& [outcome, count] : lane.outcomes) {
      if (count > 0) outcomes.push_back(Cat(outcome, ' ', count));
    }
    table.push_back(
        {lane.name,
         lane.grid_limit > 0 ? Cat(lane.sms, " (grid limit ", lane.grid_limit, ")") : Cat(lane.sms),
         OrDash(lane.gpu_share), Cat(lane.queue_messages, " of ", lane.max_queue_messages),
         Cat(RoundedBytes(lane.queue_bytes), " of ", RoundedBytes(lane.max_queue_bytes)),
         BusyCell(lane), LatencyCell(lane.latency, lane.latency.p50_us),
         LatencyCell(lane.latency, lane.latency.p99_us),
         TargetInWords(lane) + (lane.target_state.empty() ? "" : ", " + lane.target_state),
         OrDash(absl::StrJoin(outcomes, ", "))});
  }
  return table;
}

std::string VersionedName(const ModelStatus& model) {
  return model.version > 1 ? Cat(model.name, " v", model.version) : model.name;
}

Table ModelTable(const ServerStatus& status) {
  Table table = {{"MODEL", "HANDLER", "LANE", "BATCH", "SLICE", "GRAPHS", "GATES", "COST", "OK",
                  "P50", "P99", "ABOUT"}};
  for (const ModelStatus& model : status.models) {
    const std::string eager =
        model.eager_reason.empty() ? "" : Cat(" (runs eagerly: ", model.eager_reason, ")");
    table.push_back({VersionedName(model), model.handler, model.lane, Cat(model.max_batch),
                     model.slice_rows > 0 ? Cat(model.slice_rows) : "-", Cat(model.graphs),
                     Cat(model.gates), model.cost_us > 0 ? RoundedMicros(model.cost_us) : "-",
                     Cat(model.latency.count), LatencyCell(model.latency, model.latency.p50_us),
                     LatencyCell(model.latency, model.latency.p99_us), model.description + eager});
  }
  return table;
}

Table SettingTable(const ServerStatus& status) {
  Table table = {{"SETTING FOR", "LANE", "ISOLATION", SmsHeading(status), "SLICES", "WHY"}};
  for (const SettingStatus& setting : status.settings) {
    table.push_back({setting.model, setting.lane,
                     setting.isolation + (setting.apart ? ", lanes apart" : ""), Cat(setting.sms),
                     Cat(setting.slices), setting.reason});
  }
  return table;
}

Table WorkerTable(const ServerStatus& status) {
  Table table = {{"WORKER", "STATE", "RESTARTS", "LANE", SmsHeading(status)}};
  for (const WorkerStatus& worker : status.workers) {
    const std::string lane = worker.lane.empty() ? "all" : worker.lane;
    table.push_back({Cat(worker.pid), worker.state, Cat(worker.restarts),
                     worker.model.empty() ? lane : "any, for model " + worker.model,
                     Cat(worker.sms, worker.mps_client ? ", as an MPS client" : "")});
  }
  for (const WorkerStatus& worker : status.standby) {
    table.push_back({Cat(worker.pid), worker.state, Cat(worker.restarts),
                     worker.lane + ", as its standby", Cat(worker.sms)});
  }
  return table;
}

Table GatedTable(const ServerStatus& status) {
  Table table = {{"GATED", "NAME", "LANE", "LAUNCHES", "GATES", "PAUSED", "OPERATORS CUT"}};
  for (const GatedProcessStatus& process : status.gated_processes) {
    const auto lane = std::ranges::find(status.lanes, process.lane, &LaneStatus::name);
    const bool cuts = process.cut_operators > 0 && lane != status.lanes.end() && lane->piece_us > 0;
    table.push_back(
        {Cat(process.pid), process.name, process.lane, Cat(process.launches), Cat(process.gates),
         absl::StrFormat("%.1f s", process.paused_seconds),
         Cat(process.cut_operators, cuts ? ", to " + RoundedMicros(lane->piece_us) : "")});
  }
  return table;
}

Table ServerTable(const ServerStatus& status, const std::string& target) {
  Table table = {
      {"server",
       Cat("laneway ", status.version, " at ", target, ", ", status.ready ? "ready" : "not ready",
           ", up ", absl::StrFormat("%.0f s", status.uptime_seconds), ", ",
           status.polling ? "polling" : "not polling")},
      {"device", DeviceLine(status.device)},
      {"isolation", status.isolation == status.isolation_requested
                        ? status.isolation
                        : Cat(status.isolation, " (asked for ", status.isolation_requested, ")")}};
  for (const LaneStatus& lane : status.lanes) {
    if (lane.target_state != "unreachable") continue;
    table.push_back(
        {"warning",
         Cat("no setting can meet lane ", lane.name, "'s p99 target of ", TargetInWords(lane),
             lane.idle_p99_us > lane.target_us
                 ? ", since its idle p99 is " + RoundedMicros(lane.idle_p99_us)
                 : " beside the present load")});
  }
  for (const ModelStatus& model : status.models) {
    if (model.reason.empty()) continue;
    table.push_back(
        {"warning", Cat("model ", VersionedName(model), " is ", model.state, ": ", model.reason)});
  }
  for (const std::string& note : status.notes) table.push_back({"note", note});
  return table;
}

}  // namespace

absl::Status RunStatus(const StatusOptions& options, std::ostream& out) {
  LANEWAY_RETURN_IF_ERROR(CheckTarget(options.target));
  const Client client(options.target, CommandOptions());
  LANEWAY_ASSIGN_OR_RETURN(const ServerStatus status,
                           FirstAnswer(client.GetServerStatus(kFirstCallDeadline), options.target));
  if (options.json) {
    out << StatusJson(status) << '\n';
  } else {
    out << PlainTable(ServerTable(status, options.target)) << '\n'
        << PlainTable(LaneTable(status)) << '\n'
        << PlainTable(ModelTable(status)) << '\n';
    if (!status.settings.empty()) out << PlainTable(SettingTable(status)) << '\n';
    out << PlainTable(WorkerTable(status));
    if (!status.gated_processes.empty()) out << '\n' << PlainTable(GatedTable(status));
  }
  if (options.ready && !status.ready) return absl::UnavailableError("the server is not ready");
  return absl::OkStatus();
}

}  // namespace laneway::client

#include "client/commands/json.h"

#include <absl/strings/numbers.h>

#include <nlohmann/json.hpp>

#include "client/commands/elements.h"

namespace laneway::client {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceStatus, kind, name, index, sms, memory_bytes,
                                   memory_used_bytes, neighbours, pci_bus_id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Latency, count, p50_us, p99_us)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaneStatus, name, gpu_share, p99_target, sms, grid_limit,
                                   stream_priority, queue_messages, queue_bytes, max_queue_messages,
                                   max_queue_bytes, busy_seconds, latency, outcomes, target_us,
                                   idle_p99_us, target_state, paused_seconds, piece_us)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelStatus, name, handler, lane, description, max_batch, graphs,
                                   eager_reason, latency, rows_independent, slice_rows, gates,
                                   cost_us, version, state, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SettingStatus, lane, model, isolation, sms, slices, apart,
                                   reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerStatus, pid, state, restarts, lane, sms, mps_client, model)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GatedProcessStatus, pid, name, lane, launches, gates,
                                   cut_operators, paused_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ServerStatus, version, ready, uptime_seconds, device, isolation,
                                   isolation_requested, polling, notes, lanes, models, workers,
                                   settings, standby, gated_processes, gate_socket)

namespace {

std::string AsciiJson(const nlohmann::json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

nlohmann::json ElementsJson(const Tensor& tensor) {
  if (tensor.type == DataType::kBytes) return tensor.Strings();
  nlohmann::json elements = nlohmann::json::array();
  for (std::size_t i = 0; i < NumberCount(tensor); ++i) {
    std::visit([&](auto value) { elements.push_back(value); }, NumberAt(tensor, i));
  }
  return elements;
}

}  // namespace

std::string StatusJson(const ServerStatus& status) { return AsciiJson(status, 2); }

std::string ReplyJson(const Reply& reply, Duration round_trip, std::optional<std::uint64_t> part) {
  nlohmann::json outputs = nlohmann::json::array();
  for (const Tensor& output : reply.outputs) {
    outputs.push_back({{"name", output.name},
                       {"datatype", DataTypeName(output.type)},
                       {"shape", output.shape},
                       {"data", ElementsJson(output)}});
  }
  nlohmann::json json = {
      {"model", reply.model},
      {"id", reply.id},
      {"lane", reply.lane},
      {"queue_us", reply.queue_time.count()},
      {"compute_us", reply.compute_time.count()},
      {"round_trip_us", std::chrono::ceil<std::chrono::microseconds>(round_trip).count()},
      {"outputs", std::move(outputs)}};
  if (part) json["part"] = *part;
  return AsciiJson(json, -1);
}

Parameter ParseParameter(const std::string& text) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (!json.is_number()) return text;
  if (text.find_first_of(".eE") != std::string::npos) return json.get<double>();
  // An integer that is too large stays text, so that it loses no digits.
  std::int64_t whole = 0;
  return absl::SimpleAtoi(text, &whole) ? Parameter(whole) : Parameter(text);
}

}  // namespace laneway::client

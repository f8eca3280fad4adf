#include "server/config/service.h"

#include <algorithm>

#include "core/text.h"
#include "core/units.h"
#include "server/config/choices.h"
#include "server/config/sections.h"

namespace laneway {

std::uint64_t ConnectionLimits::MemoryFor(std::uint64_t max_message) const {
  return memory.value_or(std::max<std::uint64_t>(1 << 30, 8 * max_message));
}

absl::StatusOr<LogFormat> ParseLogFormat(std::string_view text) {
  const std::string word = config::Keyword(text);
  if (word == "text") return LogFormat::kText;
  if (word == "json") return LogFormat::kJson;
  return absl::InvalidArgumentError(
      Cat("unknown log format ", Quote(text), "; the choices are text, json"));
}

namespace config {
namespace {

constexpr std::uint64_t kUsualRegions = 256;

std::uint64_t ReadCountUpTo(const Field& field, std::int64_t most) {
  return static_cast<std::uint64_t>(field.Integer(1, most));
}

std::uint64_t ReadBytesBetween(const Field& field, std::uint64_t least, std::uint64_t most) {
  const std::uint64_t bytes = field.PositiveBytes(most);
  if (bytes < least) field.Fail(Cat("must be at least ", FormatBytes(least)));
  return bytes;
}

// gRPC counts these in milliseconds, in an int.
Duration ReadConnectionTime(const Field& field) {
  const Duration time = field.PositiveDuration();
  if (time < std::chrono::milliseconds(1) || time > std::chrono::days(24)) {
    field.Fail(Cat(Quote(field.Text()), " is not from 1ms to 24 days"));
  }
  return time;
}

TlsConfig ReadTls(const Field& map) {
  map.AllowKeys({"cert", "key", "client_ca"});
  TlsConfig tls{map.Require("cert").Path(), map.Require("key").Path()};
  if (const auto authority = map.Find("client_ca")) tls.client_ca = authority->Path();
  return tls;
}

ConnectionLimits ReadConnections(const Field& map, std::uint64_t max_message) {
  map.AllowKeys({"max", "calls", "metadata", "memory", "stream_messages", "stream_bytes",
                 "keepalive", "keepalive_timeout", "min_ping_interval", "max_idle", "max_age",
                 "max_age_grace"});
  constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 40U;
  ConnectionLimits limits;
  for (const Field& field : map.Entries()) {
    const std::string& key = field.key();
    if (key == "max") limits.max = ReadCountUpTo(field, 50'000);
    if (key == "calls") limits.calls = ReadCountUpTo(field, 1 << 20);
    if (key == "metadata") limits.metadata = ReadBytesBetween(field, 1 << 10, 16 << 20);
    if (key == "memory") limits.memory = ReadBytesBetween(field, 64 << 20, kMostBytes);
    if (key == "stream_messages") limits.stream_messages = ReadCountUpTo(field, 1 << 20);
    if (key == "stream_bytes") limits.stream_bytes = field.PositiveBytes(kMostBytes);
    if (key == "keepalive") limits.keepalive = ReadConnectionTime(field);
    if (key == "keepalive_timeout") limits.keepalive_timeout = ReadConnectionTime(field);
    if (key == "min_ping_interval") limits.min_ping_interval = ReadConnectionTime(field);
    if (key == "max_idle") limits.max_idle = ReadConnectionTime(field);
    if (key == "max_age") limits.max_age = ReadConnectionTime(field);
    if (key == "max_age_grace") limits.max_age_grace = ReadConnectionTime(field);
  }
  // Typed contents may take twice max_message on the wire, and parsing holds three copies.
  if (limits.MemoryFor(max_message) < 8 * max_message) {
    map.Require("memory").Fail(
        Cat("must be at least ", FormatBytes(8 * max_message), ", eight times max_message"));
  }
  return limits;
}

}  // namespace

ServiceConfig ReadService(const Field& root, std::uint64_t max_message) {
  ServiceConfig service;
  if (const auto log = root.Find("log")) service.log = log->Parse(ParseLogFormat);
  if (const auto control = root.Find("model_control")) {
    service.model_control = ReadSwitch(*control);
  }
  if (const auto shared = root.Find("shared_memory"); shared && ReadSwitch(*shared)) {
    service.shared_regions = kUsualRegions;
  }
  if (const auto regions = root.Find("max_regions")) {
    if (service.shared_regions == 0) regions->Fail("needs `shared_memory: on`");
    service.shared_regions = ReadCountUpTo(*regions, 10'000);
  }
  if (const auto tls = root.Find("tls")) service.tls = ReadTls(*tls);
  if (const auto limits = root.Find("connections"))
    service.connections = ReadConnections(*limits, max_message);
  return service;
}

}  // namespace config
}  // namespace laneway

// The settings of the service, on both of its ports. A reload changes none of them.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "core/base/clock.h"

namespace laneway {

enum class LogFormat : std::uint8_t { kText, kJson };

// PEM files.
struct TlsConfig {
  std::filesystem::path cert;
  std::filesystem::path key;
  std::optional<std::filesystem::path> client_ca;  // If set, clients need a certificate from it.

  bool operator==(const TlsConfig&) const = default;
};

struct ConnectionLimits {
  std::uint64_t max = 4096;
  std::uint64_t calls = 4096;         // At once, on one connection.
  std::uint64_t metadata = 64 << 10;  // More than Envoy's default limit.
  // For all connections together, not counting the lanes' queues. If unset, MemoryFor chooses.
  std::optional<std::uint64_t> memory;
  // One ModelStreamInfer call is read while it has fewer messages in flight, and fewer bytes of
  // replies unsent.
  std::uint64_t stream_messages = 1024;
  std::uint64_t stream_bytes = 64 << 20;
  Duration keepalive = std::chrono::minutes(1);
  Duration keepalive_timeout = std::chrono::seconds(20);
  Duration min_ping_interval = std::chrono::seconds(1);
  std::optional<Duration> max_idle;
  std::optional<Duration> max_age;
  std::optional<Duration> max_age_grace;

  [[nodiscard]] std::uint64_t MemoryFor(std::uint64_t max_message) const {
    return memory.value_or(std::max<std::uint64_t>(1 << 30, 8 * max_message));
  }
  bool operator==(const ConnectionLimits&) const = default;
};

struct ServiceConfig {
  LogFormat log = LogFormat::kText;
  bool model_control = false;        // Whether clients may load and unload models.
  std::uint64_t shared_regions = 0;  // The most at once; 0 is `shared_memory: off`.
  std::optional<TlsConfig> tls;
  ConnectionLimits connections;

  bool operator==(const ServiceConfig&) const = default;
};

absl::StatusOr<LogFormat> ParseLogFormat(std::string_view text);
const char* LogFormatName(LogFormat format);

}  // namespace laneway

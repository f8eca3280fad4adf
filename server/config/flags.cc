// Parses the settings that a command-line flag can give as well as a file.

#include <absl/strings/numbers.h>
#include <arpa/inet.h>

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/config/choices.h"
#include "server/config/config.h"
#include "server/config/field.h"

namespace laneway {
namespace {

std::optional<int> ParseDigits(const std::string& text, int max) {
  int value = 0;
  if (text.find_first_not_of("0123456789") != std::string::npos ||
      !absl::SimpleAtoi(text, &value) || value > max) {
    return std::nullopt;
  }
  return value;
}

bool IsHost(const std::string& host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    in6_addr parsed{};
    return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &parsed) == 1;
  }
  constexpr std::size_t kMaxHost = 253;
  return host.size() <= kMaxHost &&
         host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
}

// Splits NAME=VALUE, and returns the item with that name and the value.
template <typename T>
absl::StatusOr<std::pair<T*, std::string>> ParseAssignment(std::vector<T>& items, const char* kind,
                                                           const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) {
    return absl::InvalidArgumentError(
        Cat(Quote(text), " needs a ", kind, "'s name, '=' and a value"));
  }
  const std::string name = text.substr(0, equals);
  const std::vector<std::string_view> names = config::NamesOf(items);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    return absl::InvalidArgumentError(
        Cat("unknown ", kind, ' ', Quote(name), "; ", config::OfferChoices(name, names)));
  }
  return std::pair(&items[found - names.begin()], text.substr(equals + 1));
}

}  // namespace

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  const auto refuse = [&](std::string_view cause) {
    return absl::InvalidArgumentError(
        Cat(Quote(text), ' ', cause,
            "; expected HOST:PORT, such as 127.0.0.1:8001, 0.0.0.0:8001 or [::1]:8001"));
  };
  const std::string typed = config::Keyword(text);
  const std::size_t colon = typed.rfind(':');
  if (colon == std::string::npos || colon == 0 || typed.ends_with(']')) {
    return refuse("needs both a host and a port");
  }
  const std::string host = typed.substr(0, colon);
  if (!IsHost(host)) return refuse("has no valid host");
  const std::optional<int> port = ParseDigits(typed.substr(colon + 1), 65535);
  if (!port) return refuse("has no port from 0 to 65535");
  return Address{host, *port};
}

absl::StatusOr<DeviceChoice> ParseDeviceChoice(std::string_view text) {
  constexpr std::string_view kNumbered = "cuda:";
  constexpr int kLastDevice = 1023;
  const std::string word = config::Keyword(text);
  if (word == "auto") return DeviceChoice{DeviceKind::kAuto};
  if (word == "cpu") return DeviceChoice{DeviceKind::kCpu};
  if (word == "cuda") return DeviceChoice{DeviceKind::kCuda};
  if (word.starts_with(kNumbered)) {
    const std::optional<int> index = ParseDigits(word.substr(kNumbered.size()), kLastDevice);
    if (index) return DeviceChoice{DeviceKind::kCuda, *index};
  }
  return absl::InvalidArgumentError(Cat("unknown device ", Quote(text),
                                        "; the choices are auto, cpu, cuda, or cuda:N for one of "
                                        "several cards, counting from 0"));
}

absl::StatusOr<Isolation> ParseIsolationMode(std::string_view text) {
  std::string word = config::Keyword(text);
  if (word.starts_with("gate+")) word = word.substr(5) + "+gate";  // Either order is accepted.
  if (const auto mode = ParseIsolation(word)) return *mode;
  return absl::InvalidArgumentError(Cat("unknown isolation mode ", Quote(text), "; ",
                                        config::OfferChoices(text, kIsolationNames)));
}

absl::StatusOr<LogFormat> ParseLogFormat(std::string_view text) {
  const std::string word = config::Keyword(text);
  if (word == "text") return LogFormat::kText;
  if (word == "json") return LogFormat::kJson;
  return absl::InvalidArgumentError(
      Cat("unknown log format ", Quote(text), "; the choices are text, json"));
}

const char* LogFormatName(LogFormat format) { return format == LogFormat::kJson ? "json" : "text"; }

absl::Status OverrideSlice(Config& config, const std::string& text) {
  LANEWAY_ASSIGN_OR_RETURN(const auto given, ParseAssignment(config.models, "model", text));
  std::int64_t rows = 0;
  if (!absl::SimpleAtoi(given.second, &rows) || rows < 0 || rows > kMaxSliceRows) {
    return absl::InvalidArgumentError(Cat(Quote(given.second),
                                          " is not a number of rows from 1 to ", kMaxSliceRows,
                                          ", or 0 for whole messages"));
  }
  for (ModelConfig& version : config.models) {
    if (version.spec.name == given.first->spec.name) version.spec.slice_rows = rows;
  }
  return absl::OkStatus();
}

absl::Status OverrideShare(Config& config, const std::string& text) {
  LANEWAY_ASSIGN_OR_RETURN(const auto given, ParseAssignment(config.lanes, "lane", text));
  LANEWAY_ASSIGN_OR_RETURN(given.first->gpu_share, ParseShare(given.second));
  return absl::OkStatus();
}

absl::Status OverrideTarget(Config& config, const std::string& text) {
  LANEWAY_ASSIGN_OR_RETURN(const auto given, ParseAssignment(config.lanes, "lane", text));
  LANEWAY_ASSIGN_OR_RETURN(given.first->p99_target, ParseLatencyTarget(given.second));
  return absl::OkStatus();
}

}  // namespace laneway

// The settings that a command-line flag can give as well as a file.

#include <absl/strings/numbers.h>
#include <arpa/inet.h>

#include <array>

#include "core/text.h"
#include "server/config/choices.h"
#include "server/config/config.h"

namespace laneway {
namespace {

std::optional<int> ParseDigits(const std::string& text, int most) {
  int value = 0;
  if (text.find_first_not_of("0123456789") != std::string::npos ||
      !absl::SimpleAtoi(text, &value) || value > most) {
    return std::nullopt;
  }
  return value;
}

bool IsHost(const std::string& host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    in6_addr parsed{};
    return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &parsed) == 1;
  }
  constexpr std::size_t kLongestHost = 253;
  return host.size() <= kLongestHost &&
         host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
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
  if (word.starts_with("gate+")) word = word.substr(5) + "+gate";  // The order means nothing.
  if (const auto mode = ParseIsolation(word)) return *mode;
  return absl::InvalidArgumentError(Cat("unknown isolation mode ", Quote(text), "; ",
                                        config::OfferChoices(text, kIsolationNames)));
}

}  // namespace laneway

// The server's certificate and key.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "server/config/config.h"

namespace laneway {

struct TlsTexts {
  std::string cert;
  std::string key;
  std::string client_ca;  // Empty if clients need no certificate.
};

// An error names the configuration key, the file and the cause.
absl::StatusOr<TlsTexts> ReadTlsFiles(const TlsConfig& config);

// Whether only this machine can reach an Address with this host.
bool IsLoopback(const std::string& host);

// A line for the log, if other machines could reach the server without TLS.
std::optional<std::string> PlaintextWarning(const Config& config);

}  // namespace laneway

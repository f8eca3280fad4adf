#include "server/net/tls.h"

#include <arpa/inet.h>

#include "core/base/pem.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {

absl::StatusOr<TlsTexts> ReadTlsFiles(const TlsConfig& config) {
  LANEWAY_ASSIGN_OR_RETURN(const PemIdentity own,
                           ReadIdentity({"tls.cert", config.cert}, {"tls.key", config.key}));
  TlsTexts texts{own.cert, own.key};
  if (config.client_ca) {
    LANEWAY_ASSIGN_OR_RETURN(texts.client_ca,
                             ReadAuthorities({"tls.client_ca", *config.client_ca}));
  }
  return texts;
}

bool IsLoopback(const std::string& host) {
  in_addr address{};
  const bool numeric = inet_pton(AF_INET, host.c_str(), &address) == 1;
  return (numeric && host.starts_with("127.")) || host == "[::1]" || host == "localhost";
}

std::optional<std::string> PlaintextWarning(const Config& config) {
  const std::string& host =
      config.http && IsLoopback(config.listen.host) ? config.http->host : config.listen.host;
  if (config.service.tls || IsLoopback(host)) return std::nullopt;
  return Cat("listening on ", host,
             " in plaintext: whoever reaches the port can call the models, and whoever is on the "
             "way can read the messages; the `tls` key encrypts them");
}

}  // namespace laneway

#include "server/http/browser_guard.h"

#include <absl/strings/ascii.h>
#include <arpa/inet.h>

#include "core/base/text.h"
#include "server/net/tls.h"

namespace laneway::http {
namespace {

// Whether no one but this machine decides where the host leads.
bool IsBeyondDns(std::string_view authority) {
  if (authority.starts_with('[')) return true;
  const std::string host =
      absl::AsciiStrToLower(std::string(authority.substr(0, authority.find(':'))));
  in_addr address{};
  return host == "localhost" || inet_pton(AF_INET, host.c_str(), &address) == 1;
}

}  // namespace

std::optional<std::string> WhyRefusedAsBrowser(const HttpRequest& request, const Config& config) {
  if (const auto origin = request.Header("origin")) {
    return Cat("the request has the Origin ", Quote(*origin),
               ", and Laneway takes no requests from web pages");
  }
  // With TLS, a browser refuses the certificate under any other name.
  const auto host = request.Header("host");
  if (!host || config.service.tls || !IsLoopback(config.http->host) || IsBeyondDns(*host)) {
    return std::nullopt;
  }
  return Cat("the Host is ", Quote(*host),
             ", and a server on loopback answers only to localhost or to an IP address");
}

}  // namespace laneway::http

// How a Client reaches its servers.
#pragma once

#include <optional>
#include <string>

namespace laneway::client {

// The first three hold PEM text, not file names.
struct Tls {
  std::string ca;           // Who may vouch for the server. If empty, the system's authorities.
  std::string cert;         // The client's own certificate chain, for mutual TLS.
  std::string key;          // The private key of `cert`.
  std::string server_name;  // What the server's certificate must name. If empty, the target's host.
};

struct Options {
  std::optional<Tls> tls;  // Unset, the connections are plaintext.

  // The most times that a call is sent, up to 5, while it ends in kUnavailable or a closing server
  // cancels it. Each retry waits as long as the server asks, goes to the next server, and counts
  // against the call's one deadline.
  // A message whose server was lost may have run, so retry only what is safe to run twice.
  int attempts = 1;
};

}  // namespace laneway::client

// Keeps a web page from using its visitor's browser to reach the server.
#pragma once

#include "server/config/config.h"
#include "server/http/message.h"

namespace laneway::http {

// A page may send a POST anywhere, but its browser then adds an Origin. It may also have its own
// name resolve to loopback and read the replies to GET, but the Host is then that name.
std::optional<std::string> WhyRefusedAsBrowser(const HttpRequest& request, const Config& config);

}  // namespace laneway::http

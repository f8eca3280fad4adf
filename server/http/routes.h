// Finds what an HTTP request asks for, and begins it.
#pragma once

#include "server/http/environment.h"
#include "server/http/message.h"

namespace laneway::http {

// The response to a request that is refused whatever its body holds, if that has so many bytes.
std::optional<HttpResponse> RefusalOf(const HttpRequest& head, std::uint64_t body_bytes,
                                      const Config& config);

// It is quick whatever the request, and only Handler::Handle may call it.
void RouteRequest(Environment& environment, HttpRequest request,
                  const std::shared_ptr<Responder>& responder);

}  // namespace laneway::http

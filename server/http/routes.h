// Finds what an HTTP request asks for, and begins it.
#pragma once

#include "server/http/environment.h"
#include "server/http/message.h"

namespace laneway::http {

// It is quick whatever the request, and only Handler::Handle may call it.
void RouteRequest(Environment& environment, HttpRequest request,
                  const std::shared_ptr<Responder>& responder);

}  // namespace laneway::http

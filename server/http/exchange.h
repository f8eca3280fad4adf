// Carries one inference between an HTTP client and the service.
#pragma once

#include "server/http/environment.h"
#include "server/http/errors.h"
#include "server/http/translator.h"

namespace laneway::http {

// Submits the request, and sees to it that the client gets one response. `head` has no body. It is
// quick whatever the size, and only Handler::Handle may call it.
void BeginExchange(Environment& environment, HttpRequest head, EncodedRequest encoded,
                   std::unique_ptr<Translator> translator, std::shared_ptr<Responder> responder);

}  // namespace laneway::http

// What a server says once it is ready.
#pragma once

#include "server/service/server_view.h"

namespace laneway {

// Logs its notes, and has a thread print its lanes and addresses on standard output.
void Announce(const ServerView& server, const Address& grpc, const std::optional<Address>& http,
              const Address& metrics);

}  // namespace laneway

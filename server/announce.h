// What a server says once it is ready.
#pragma once

#include "server/state.h"

namespace laneway {

// Logs its notes, and prints its lanes and addresses on standard output.
void Announce(const ServerState& state, const Address& grpc, const Address& metrics);

}  // namespace laneway

// What each seat's worker is told.
#pragma once

#include <absl/status/statusor.h>

#include "server/pool/mps/daemon.h"
#include "server/state.h"

namespace laneway {

// Whether the seat's worker needs the model.
bool Holds(const WorkerSeat& seat, const ModelSetup& model);

// With each model that the catalog's messages, or earlier ones, may still need there.
WorkerSetup SetupFor(const ServerState& state, const Catalog& catalog, const WorkerSeat& seat);

// The part of a device with `total_sms` that each of a lane's workers gets under mps. A lane with
// no gpu_share leaves 6% free for each more urgent lane.
absl::StatusOr<MpsClient> ClientFor(const Config& config, std::size_t lane, int total_sms);

// Adds a first worker's report to the catalog's.
absl::Status AddFirstReport(Catalog& catalog, const WorkerSetup& setup, const WorkerReport& report);

}  // namespace laneway

#include "server/pool/worker_setup.h"

#include <algorithm>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"

namespace laneway {

bool Holds(const WorkerSeat& seat, const ModelSetup& model) {
  return !seat.lane || model.ReachOf(*seat.lane) != Reach::kNever;
}

WorkerSetup SetupFor(const ServerState& state, const Catalog& catalog, const WorkerSeat& seat) {
  const Config& config = state.config;
  WorkerSetup setup{.device = config.device,
                    .isolation = config.isolation,
                    .watch_neighbours = &seat == &state.workers.front(),
                    .slot_bytes = config.max_message};
  // Neither a worker that finds the GPU gone, nor one that MPS turns away, may take the CPU.
  if (catalog.report.device.sms != 0) setup.device.kind = catalog.report.device.kind;
  if (config.isolation == Isolation::kMps && setup.device.kind == DeviceKind::kAuto) {
    setup.device.kind = DeviceKind::kCuda;
  }
  for (const LaneConfig& lane : config.lanes) {
    setup.lanes.push_back({lane.name, lane.gpu_share, lane.origin, seat.Serves(setup.lanes.size()),
                           lane.polling.value_or(state.polling && setup.lanes.empty())});
  }
  for (const CatalogEntry& entry : catalog.entries) {
    if (entry.resident && !entry.barred && !entry.drained() && Holds(seat, entry.setup)) {
      setup.models.push_back(entry.setup);
    }
  }
  return setup;
}

absl::StatusOr<MpsClient> ClientFor(const Config& config, std::size_t lane, int total_sms) {
  constexpr double kReserve = 6;
  const LaneConfig& own = config.lanes[lane];
  const Share share = own.gpu_share.value_or(
      Share::Percent(std::max(100 - (kReserve * static_cast<double>(lane)), kReserve)));
  const MpsClient client{.percent = MpsPercent(share, total_sms) / static_cast<double>(own.workers),
                         .below_normal = lane != 0,
                         .memory = own.memory,
                         .device = config.device.index};
  if (share.SmsOf(total_sms) <= total_sms) return client;
  return absl::InvalidArgumentError(
      Cat(own.origin, ".gpu_share: is ", FormatShare(share), ", and the card has ", total_sms));
}

absl::Status AddFirstReport(Catalog& catalog, const WorkerSetup& setup,
                            const WorkerReport& report) {
  WorkerReport& all = catalog.report;
  if (all.device.sms == 0) all.device = report.device;
  for (const std::string& note : report.device.notes) {
    if (std::ranges::count(all.device.notes, note) == 0) all.device.notes.push_back(note);
  }
  for (std::size_t lane = 0; lane < setup.lanes.size(); ++lane) {
    if (!setup.lanes[lane].served) continue;
    const int sms = all.lanes[lane].sms + report.lanes[lane].sms;
    all.lanes[lane] = report.lanes[lane];
    all.lanes[lane].sms = std::min(sms, all.device.sms);
  }
  for (std::size_t i = 0; i < setup.models.size(); ++i) {
    const ModelSetup& model = setup.models[i];
    LANEWAY_RETURN_IF_ERROR(
        WithContext(AddReport(all.models[model.index], report.models[i]), model.origin));
  }
  return absl::OkStatus();
}

}  // namespace laneway

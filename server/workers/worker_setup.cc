#include "server/workers/worker_setup.h"

#include <algorithm>

#include "core/base/isolation_plan.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/control/costs.h"
#include "server/models/classifier.h"

namespace laneway {

std::vector<WorkerRole> WorkerRoles(const Config& config) {
  if (!PlanOf(config.isolation).workers_per_lane()) {
    if (config.lanes.size() == 1 || config.standby == false) return {WorkerRole()};
    return {WorkerRole(), {.lane = 0, .position = 1, .standby = true}};
  }
  std::vector<WorkerRole> roles;
  for (std::size_t lane = 0; lane < config.lanes.size(); ++lane) {
    for (std::uint32_t i = 0; i < WorkersOf(config, lane); ++i) roles.push_back({lane, i});
  }
  return roles;
}

bool Holds(const WorkerRole& role, const CatalogEntry& model) {
  if (model.setup.spec.is_pipeline()) return false;
  if (model.setup.spec.has_own_process() || role.model) return role.model == model.setup.index;
  if (role.standby) return model.in_standby;
  return !role.lane || model.setup.ReachOf(*role.lane) != Reach::kNever;
}

bool IsCheap(const Config& config, const ModelReport& report) {
  // A warm-up in a later lane, beside traffic, takes longer than the first lane would.
  constexpr int kMargin = 10;
  const Duration limit = CostLimit(config, 0, /*asked=*/false).value_or(Duration::max());
  return std::ranges::any_of(report.warm_ups, [&](const WarmUp& warm_up) {
    return Duration(warm_up.nanoseconds) / kMargin <= limit;
  });
}

bool BelongsInFirstLane(const Config& config, std::size_t model, const ModelReport& report) {
  return IsSentToFirstLane(config, model) ||
         (config.models[model].placed_by_cost && IsCheap(config, report));
}

WorkerSetup SetupFor(const Config& config, const Catalog& catalog, const WorkerRole& role) {
  WorkerSetup setup{.device = config.device,
                    .isolation = config.isolation,
                    .watch_neighbours = role.Serves(0) && role.position == 0 && !role.model,
                    .slot_bytes = config.max_message};
  // Neither a worker that finds the GPU gone, nor one that MPS turns away, may take the CPU.
  if (catalog.report.device.sms != 0) setup.device.kind = catalog.report.device.kind;
  if (PlanOf(config.isolation).mps() && setup.device.kind == DeviceKind::kAuto) {
    setup.device.kind = DeviceKind::kCuda;
  }
  setup.beside_model_processes = std::ranges::any_of(
      catalog.config.models, [](const ModelConfig& model) { return model.spec.has_own_process(); });
  for (const LaneConfig& lane : config.lanes) {
    setup.lanes.push_back({lane.name, lane.gpu_share, lane.origin, role.Serves(setup.lanes.size()),
                           lane.polling.value_or(config.polling == true && setup.lanes.empty())});
  }
  for (const CatalogEntry& entry : catalog.entries) {
    if (entry.resident && entry.live->refusal().ok() && !entry.drained() && Holds(role, entry)) {
      setup.models.push_back(entry.setup);
    }
  }
  return setup;
}

WorkerSetup ProbeSetup(const Config& config, const Catalog& catalog) {
  WorkerSetup setup = SetupFor(config, catalog, WorkerRole());
  setup.models.clear();
  setup.watch_neighbours = false;
  for (LaneSetup& lane : setup.lanes) lane.served = false;
  return setup;
}

absl::StatusOr<std::optional<MpsClient>> MpsClientFor(const Config& config, const WorkerRole& role,
                                                      const DeviceReport& device) {
  if (!PlanOf(config.isolation).mps() || !role.lane) return std::nullopt;
  constexpr double kReserve = 6;
  const LaneConfig& lane = config.lanes[*role.lane];
  const Share share = lane.gpu_share.value_or(
      Share::Percent(std::max(100 - (kReserve * static_cast<double>(*role.lane)), kReserve)));
  if (share.SmsOf(device.sms) <= device.sms) {
    return MpsClient{.percent = MpsPercent(share, device.sms) / static_cast<double>(lane.workers),
                     .below_normal = role.lane != 0,
                     .memory = lane.memory,
                     .device = config.device.index};
  }
  // A share meant for a GPU is no error on the cpu device.
  if (device.kind == DeviceKind::kCpu) return MpsClient();
  return absl::InvalidArgumentError(
      Cat(lane.origin, ".gpu_share: is ", FormatShare(share), ", and the card has ", device.sms));
}

absl::Status CheckDeviceIsShared(const Config& config, const DeviceReport& device) {
  if (!device.exclusive || !PlanOf(config.isolation).timesliced() ||
      WorkerRoles(config).size() == 1) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "timeslice needs a process for each lane, and the GPU is in EXCLUSIVE_PROCESS mode; "
      "every other mode works there");
}

absl::Status AddFirstReport(Catalog& catalog, const WorkerSetup& setup,
                            const WorkerReport& report) {
  WorkerReport& all = catalog.report;
  if (all.device.sms == 0) {
    all.device = report.device;
    if (PlanOf(setup.isolation).mps() && all.device.kind == DeviceKind::kCpu) {
      all.device.notes.emplace_back(
          "MPS does nothing on the cpu device, where a share limits threads");
    }
  }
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
    catalog.entries[model.index].in_standby =
        BelongsInFirstLane(catalog.config, model.index, all.models[model.index]);
  }
  return absl::OkStatus();
}

}  // namespace laneway

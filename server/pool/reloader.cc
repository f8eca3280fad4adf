#include "server/pool/reloader.h"

#include <spdlog/spdlog.h>

#include "core/status.h"
#include "core/text.h"
#include "server/pool/worker_setup.h"

namespace laneway {
namespace {

void LogRemovals(const Catalog& before, const Catalog& after) {
  for (std::size_t i = 0; i < before.entries.size(); ++i) {
    const ModelConfig& model = before.config.models[i];
    if (before.listed(i) && !FindModel(after, model.spec.name, Cat(model.version)).ok()) {
      spdlog::info("model {} is removed, as the configuration no longer has it",
                   NameWithVersion(model));
    }
  }
}

}  // namespace

absl::StatusOr<ReloadPlan> Reloader::Plan(const ModelOrder& order) {
  if (order.kind == ModelOrder::Kind::kUnload || order.kind == ModelOrder::Kind::kRestore) {
    return PlanSwitch(*state_.catalog(), order, state_.metrics);
  }
  LANEWAY_ASSIGN_OR_RETURN(const Config wanted, source_());
  return PlanReload(*state_.catalog(), wanted, order, state_.metrics);
}

absl::StatusOr<std::vector<std::size_t>> Reloader::Carry(const ModelOrder& order) {
  LANEWAY_ASSIGN_OR_RETURN(ReloadPlan plan, Plan(order));
  Catalog& next = plan.next;
  absl::Status status;
  for (const std::size_t model : plan.fresh) {
    if (status.ok()) status = LoadEverywhere(next.entries[model].setup, next.report.models[model]);
  }
  if (!status.ok()) {
    for (const std::size_t model : plan.fresh) {
      if (!absl::IsCancelled(status)) UnloadEverywhere(next.entries[model].setup);
    }
    return status;
  }
  for (const std::size_t model : plan.fresh) dispatcher_.Bar(model, absl::OkStatus());
  dispatcher_.Bound(next.config);
  LogRemovals(*state_.catalog(), next);
  state_.Publish(std::move(next), plan.fresh);
  const std::shared_ptr<const Catalog> now = state_.catalog();
  for (const std::size_t model : plan.fresh) {
    spdlog::info("model {} is loaded", NameWithVersion(now->config.models[model]));
    for (const std::string& note : NotesOn(state_, *now, model)) spdlog::warn("{}", note);
  }
  return plan.fresh;
}

// The last lane goes first, and bears the cost of the libraries' first use. A lane that only a
// priority leads to is not held up at all, and runs the model eagerly.
absl::Status Reloader::LoadEverywhere(const ModelSetup& model, ModelReport& report) {
  for (std::size_t seat = state_.workers.size(); seat-- > 0;) {
    if (!Holds(state_.workers[seat], model)) continue;
    LANEWAY_ASSIGN_OR_RETURN(ModelReport own, pool_.Ask(seat, {Chore::Kind::kLoad, model}));
    for (std::size_t lane = state_.config.lanes.size(); lane-- > 0;) {
      if (!state_.workers[seat].Serves(lane) || model.ReachOf(lane) != Reach::kRouted) continue;
      for (std::uint32_t slot = 0; slot < kSlotsPerLane; ++slot) {
        LANEWAY_ASSIGN_OR_RETURN(own, Prepare(seat, {Chore::Kind::kPrepare, model, lane, slot}));
      }
    }
    LANEWAY_RETURN_IF_ERROR(WithContext(AddReport(report, own), model.origin));
  }
  return absl::OkStatus();
}

// The lane serves from its other slot meanwhile.
absl::StatusOr<ModelReport> Reloader::Prepare(std::size_t seat, const Chore& chore) {
  // Where lanes share a stream, a capture would take in their batches.
  const bool one_stream = state_.config.isolation == Isolation::kNone &&
                          state_.catalog()->report.device.kind == DeviceKind::kCuda;
  const auto lend = [&](bool lent) {
    bool empty = true;
    for (std::size_t lane = 0; lane < state_.config.lanes.size(); ++lane) {
      for (std::uint32_t slot = 0; slot < kSlotsPerLane; ++slot) {
        if (!one_stream && (lane != chore.lane || slot != chore.slot)) continue;
        empty = dispatcher_.lane(lane).Lend(state_.workers[seat], slot, lent) && empty;
      }
    }
    return empty;
  };
  const absl::Status lent = pool_.Await(seat, [&] { return lend(true); });
  absl::StatusOr<ModelReport> reply = lent.ok() ? pool_.Ask(seat, chore) : lent;
  lend(false);
  return reply;
}

// It fails only for a worker that is lost, and holds nothing then.
void Reloader::UnloadEverywhere(const ModelSetup& model) {
  for (std::size_t seat = 0; seat < state_.workers.size(); ++seat) {
    pool_.Ask(seat, {Chore::Kind::kUnload, model}).IgnoreError();
  }
}

void Reloader::Sweep() {
  for (std::size_t model = 0; model < state_.catalog()->entries.size(); ++model) {
    const std::shared_ptr<const Catalog> now = state_.catalog();
    if (!now->entries[model].resident || !now->entries[model].drained()) continue;
    UnloadEverywhere(now->entries[model].setup);
    Catalog next = *now;
    next.entries[model].resident = false;
    state_.Publish(std::move(next));
  }
}

}  // namespace laneway

#include "server/models/reload_plan.h"

#include <algorithm>
#include <functional>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/models/classifier.h"

namespace laneway {
namespace {

// Whether what the workers hold will do for config.models[model].
bool StillServes(const CatalogEntry& entry, const Config& config, std::size_t model) {
  const ModelSpec& spec = config.models[model].spec;
  return entry.setup.spec == spec && entry.stamps == StampsOf(spec) &&
         (entry.in_standby || spec.has_own_process() || spec.is_pipeline() ||
          !IsSentToFirstLane(config, model)) &&
         std::ranges::equal(entry.setup.reach, ReachOf(config, model), std::greater_equal());
}

void AddModel(ReloadPlan& plan, const Catalog& running, ModelConfig model, Metrics& metrics) {
  const auto vacant = [&](std::size_t i) {
    return i >= running.entries.size() || (!running.listed(i) && !running.entries[i].resident);
  };
  std::size_t index = plan.fresh.empty() ? 0 : plan.fresh.back() + 1;
  while (!vacant(index)) ++index;
  Catalog& next = plan.next;
  const std::size_t size = std::max(next.entries.size(), index + 1);
  next.config.models.resize(size);
  next.report.models.resize(size);
  next.entries.resize(size);
  next.config.models[index] = std::move(model);
  next.report.models[index] = {};
  next.entries[index] = NewEntry(next.config, index, metrics);
  plan.fresh.push_back(index);
}

}  // namespace

absl::StatusOr<ReloadPlan> PlanReload(const Catalog& running, const Config& wanted,
                                      const ModelControlRequest& request, Metrics& metrics) {
  const auto named = [&](const ModelConfig& model) { return model.spec.name == request.name; };
  if (request.kind == ModelControlRequest::Kind::kLoad &&
      std::ranges::none_of(wanted.models, named)) {
    return absl::NotFoundError(Cat("the configuration names no model ", Quote(request.name),
                                   ", and only those that it names can be loaded"));
  }
  LANEWAY_RETURN_IF_ERROR(CheckReloadable(running.config, wanted));
  ReloadPlan plan{.next = running};
  plan.next.config = wanted;
  plan.next.config.models = running.config.models;
  for (CatalogEntry& entry : plan.next.entries) entry.Withdraw(ModelState::kGone, "");
  for (std::size_t i = 0; i < wanted.models.size(); ++i) {
    const ModelConfig& model = wanted.models[i];
    const absl::StatusOr<std::size_t> old = FindModel(running, model.spec.name, Cat(model.version));
    const ModelState state = old.ok() ? running.entries[*old].state : ModelState::kGone;
    if (!model.refusal.empty()) {
      // A mistake in a file must not cost a model that serves.
      const auto any = FindModel(running, model.spec.name, "");
      if (named(model) || (any.ok() && running.entries[*any].state == ModelState::kReady)) {
        return absl::FailedPreconditionError(Cat(model.origin, ": ", model.refusal));
      }
      AddModel(plan, running, model, metrics);
      continue;
    }
    const bool loaded_before = old.ok() && running.config.models[*old].refusal.empty();
    const bool keep =
        (state == ModelState::kReady && StillServes(running.entries[*old], wanted, i)) ||
        (state == ModelState::kUnloaded && !named(model) && loaded_before) ||
        (state == ModelState::kOutOfService && !named(model) && loaded_before &&
         request.kind != ModelControlRequest::Kind::kReload);
    if (keep) {
      plan.next.entries[*old] = running.entries[*old];
      plan.next.config.models[*old] = model;
    } else {
      AddModel(plan, running, model, metrics);
    }
  }
  return plan;
}

absl::StatusOr<ReloadPlan> PlanSwitch(const Catalog& running, const ModelControlRequest& request,
                                      Metrics& metrics) {
  LANEWAY_RETURN_IF_ERROR(FindModel(running, request.name, "").status());
  ReloadPlan plan{.next = running};
  for (std::size_t i = 0; i < running.entries.size(); ++i) {
    if (!running.listed(i) || running.config.models[i].spec.name != request.name) continue;
    if (request.kind == ModelControlRequest::Kind::kUnload) {
      plan.next.entries[i].Withdraw(ModelState::kUnloaded,
                                    "a client asked for that, and only a Load undoes it");
    } else if (running.entries[i].state == ModelState::kOutOfService &&
               running.config.models[i].version == request.version) {
      if (running.entries[i].stamps != StampsOf(running.config.models[i].spec)) {
        return absl::FailedPreconditionError("its file has changed since it was loaded");
      }
      plan.next.entries[i].Withdraw(ModelState::kGone, "");
      AddModel(plan, running, running.config.models[i], metrics);
    }
  }
  return plan;
}

}  // namespace laneway

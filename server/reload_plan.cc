#include "server/reload_plan.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <functional>

#include "core/status.h"
#include "core/text.h"
#include "server/schedule/classifier.h"

namespace laneway {
namespace {

// The lines of all that a reload cannot change.
std::vector<std::string> FixedLines(Config config) {
  config.models.clear();
  config.rules.clear();
  for (LaneConfig& lane : config.lanes) {
    lane = {.name = lane.name,
            .gpu_share = lane.gpu_share,
            .p99_target = lane.p99_target,
            .polling = lane.polling,
            .workers = lane.workers,
            .memory = lane.memory};
  }
  return absl::StrSplit(FormatConfig(config), '\n');
}

absl::Status CheckReloadable(const Config& running, const Config& wanted) {
  // A file that is caught half written is often valid, and would unload every model.
  if (running.lists_models && !wanted.lists_models) {
    return absl::FailedPreconditionError(
        "the file has no models now, as if it were cut short; to change to the built-in models, "
        "name them under models");
  }
  if (running.lanes.size() != wanted.lanes.size()) {
    return absl::FailedPreconditionError("adding or removing a lane takes a restart");
  }
  const std::vector<std::string> before = FixedLines(running);
  const std::vector<std::string> after = FixedLines(wanted);
  const auto [old_line, new_line] = std::ranges::mismatch(before, after);
  if (old_line == before.end() && new_line == after.end()) return absl::OkStatus();
  const bool removed = after.size() < before.size();
  const std::string line(absl::StripAsciiWhitespace(removed ? *old_line : *new_line));
  return absl::FailedPreconditionError(
      Cat(removed ? "removing " : "setting ", Quote(line), " takes a restart"));
}

// Whether what the workers hold will do for config.models[model].
bool StillServes(const CatalogEntry& entry, const Config& config, std::size_t model) {
  const ModelSpec& spec = config.models[model].spec;
  return entry.setup.spec == spec && entry.stamps == StampsOf(spec) &&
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
                                      const ModelOrder& order, Metrics& metrics) {
  const auto named = [&](const ModelConfig& model) { return model.spec.name == order.name; };
  if (order.kind == ModelOrder::Kind::kLoad && std::ranges::none_of(wanted.models, named)) {
    return absl::NotFoundError(Cat("the configuration names no model ", Quote(order.name),
                                   ", and only those that it names can be loaded"));
  }
  LANEWAY_RETURN_IF_ERROR(CheckReloadable(running.config, wanted));
  ReloadPlan plan{.next = running};
  plan.next.config = wanted;
  plan.next.config.models = running.config.models;
  for (CatalogEntry& entry : plan.next.entries) entry.Withdraw(Standing::kGone, "");
  for (std::size_t i = 0; i < wanted.models.size(); ++i) {
    const ModelConfig& model = wanted.models[i];
    const absl::StatusOr<std::size_t> old = FindModel(running, model.spec.name, Cat(model.version));
    const Standing standing = old.ok() ? running.entries[*old].standing : Standing::kGone;
    const bool keep =
        (standing == Standing::kReady && StillServes(running.entries[*old], wanted, i)) ||
        (standing == Standing::kUnloaded && !named(model)) ||
        (standing == Standing::kOutOfService && !named(model) &&
         order.kind != ModelOrder::Kind::kReload);
    if (keep) {
      plan.next.entries[*old] = running.entries[*old];
      plan.next.config.models[*old] = model;
    } else {
      AddModel(plan, running, model, metrics);
    }
  }
  return plan;
}

absl::StatusOr<ReloadPlan> PlanSwitch(const Catalog& running, const ModelOrder& order,
                                      Metrics& metrics) {
  LANEWAY_RETURN_IF_ERROR(FindModel(running, order.name, "").status());
  ReloadPlan plan{.next = running};
  for (std::size_t i = 0; i < running.entries.size(); ++i) {
    if (!running.listed(i) || running.config.models[i].spec.name != order.name) continue;
    if (order.kind == ModelOrder::Kind::kUnload) {
      plan.next.entries[i].Withdraw(Standing::kUnloaded,
                                    "a client asked for that, and only a Load undoes it");
    } else if (running.entries[i].standing == Standing::kOutOfService) {
      plan.next.entries[i].Withdraw(Standing::kGone, "");
      AddModel(plan, running, running.config.models[i], metrics);
    }
  }
  return plan;
}

}  // namespace laneway

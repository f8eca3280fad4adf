#include "server/models/catalog.h"

#include <absl/strings/str_join.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "core/base/cores.h"
#include "core/base/text.h"
#include "server/models/classifier.h"

namespace laneway {
namespace {

std::string StampOf(const std::filesystem::path& path) {
  struct stat found{};
  if (!path.is_absolute() || stat(path.c_str(), &found) != 0) return "";
  return Cat(found.st_ino, ' ', found.st_size, ' ', found.st_mtim.tv_sec, ' ',
             found.st_mtim.tv_nsec);
}

absl::Status NotFound(const Catalog& catalog, const std::string& name, const std::string& version) {
  constexpr std::size_t kMaxListed = 20;
  std::vector<std::string> names;
  std::vector<std::int64_t> versions;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    if (!catalog.listed(i)) continue;
    const ModelConfig& model = catalog.config.models[i];
    if (model.spec.name == name) versions.push_back(model.version);
    if (names.size() <= kMaxListed && std::ranges::count(names, model.spec.name) == 0) {
      names.push_back(model.spec.name);
    }
  }
  if (!versions.empty()) {
    return absl::NotFoundError(Cat("model ", name, " has no version ", Quote(version), ", only ",
                                   absl::StrJoin(versions, ", ")));
  }
  if (names.size() > kMaxListed) names.back() = "and more";
  return absl::NotFoundError(Cat("unknown model: there is no model ", Quote(name),
                                 "; this server has ", absl::StrJoin(names, ", ")));
}

}  // namespace

void CatalogEntry::Withdraw(ModelState next, std::string why) {
  state = next;
  reason = std::move(why);
  lease.reset();
}

absl::StatusOr<std::size_t> FindModel(const Catalog& catalog, const std::string& name,
                                      const std::string& version) {
  const auto rank = [&](std::size_t i) {
    return std::pair(catalog.entries[i].state == ModelState::kReady,
                     catalog.config.models[i].version);
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    const ModelConfig& model = catalog.config.models[i];
    if (model.spec.name != name || !catalog.listed(i)) continue;
    if (!version.empty() && version != std::to_string(model.version)) continue;
    if (!best || rank(i) > rank(*best)) best = i;
  }
  if (best) return *best;
  return NotFound(catalog, name, version);
}

absl::Status CheckInService(const Catalog& catalog, std::size_t model) {
  const CatalogEntry& entry = catalog.entries[model];
  if (entry.state == ModelState::kReady) return absl::OkStatus();
  if (!catalog.loaded) return absl::UnavailableError("the server is still loading its models");
  const bool unloaded = entry.state == ModelState::kUnloaded;
  return absl::UnavailableError(
      Cat("model ", NameWithVersion(catalog.config.models[model]),
          unloaded ? " is unloaded: " : " is out of service: ", entry.reason));
}

int GraphCount(const Catalog& catalog, std::size_t model) {
  int count = catalog.report.models[model].graphs;
  for (const GraphCacheStatus& cache : catalog.entries[model].live->graph_caches)
    count += cache.captured;
  return count;
}

std::string NameWithVersion(const ModelConfig& model) {
  return model.version == 1 ? model.spec.name : Cat(model.spec.name, " version ", model.version);
}

FileStamps StampsOf(const ModelSpec& spec) { return {StampOf(spec.handler), StampOf(spec.file)}; }

CatalogEntry NewEntry(const Config& config, std::size_t model, Metrics& metrics) {
  const ModelConfig& own = config.models[model];
  const std::shared_ptr<const void> lease = std::make_shared<char>();
  CatalogEntry entry{.resident = own.refusal.empty(),
                     .setup = {own.spec, own.origin, ReachOf(config, model), model},
                     .stamps = StampsOf(own.spec),
                     .metrics = &metrics.Of(own.spec.name),
                     .statistics = &metrics.Of(own.spec.name, own.version),
                     .live = std::make_shared<LiveModel>(config.lanes.size()),
                     .lease = lease,
                     .leases = lease};
  if (!own.refusal.empty()) entry.Withdraw(ModelState::kOutOfService, own.refusal);
  return entry;
}

Config FixedSettings(Config config) {
  config.models.clear();
  config.rules.clear();
  config.polling = config.polling.value_or(UsableCores() >= kCoresToPoll);
  return config;
}

Catalog FirstCatalog(Config config, Metrics& metrics) {
  Catalog first{.config = std::move(config)};
  first.report.lanes.resize(first.config.lanes.size());
  first.report.models.resize(first.config.models.size());
  for (std::size_t i = 0; i < first.config.models.size(); ++i) {
    first.entries.push_back(NewEntry(first.config, i, metrics));
  }
  return first;
}

absl::Status CheckSameTensors(const ModelReport& known, const ModelReport& other) {
  if (known.inputs == other.inputs && known.outputs == other.outputs &&
      known.rows_independent == other.rows_independent && known.streams == other.streams &&
      known.takes_parameters == other.takes_parameters &&
      known.any_output_shapes == other.any_output_shapes) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError("its tensors have changed since it was first loaded");
}

void ShowReshapes(const ModelSpec& spec, ModelReport& report) {
  for (const auto& [reshapes, tensors] : {std::pair(&spec.input_reshapes, &report.inputs),
                                          std::pair(&spec.output_reshapes, &report.outputs)}) {
    for (const Reshape& reshape : *reshapes) {
      const auto found = std::ranges::find(*tensors, reshape.tensor, &TensorSpec::name);
      if (found != tensors->end()) found->shape = reshape.ForClient(found->shape);
    }
  }
}

absl::Status AddReport(ModelReport& known, const ModelReport& other) {
  if (known.inputs.empty()) {
    known = other;
    return absl::OkStatus();
  }
  known.graphs += other.graphs;
  if (known.eager_reason.empty()) known.eager_reason = other.eager_reason;
  known.warm_ups.insert(known.warm_ups.end(), other.warm_ups.begin(), other.warm_ups.end());
  return CheckSameTensors(known, other);
}

}  // namespace laneway

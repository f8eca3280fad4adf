// The models of a running server, and the configuration in force, at one moment.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/base/published.h"
#include "core/ipc/messages.h"
#include "server/config/config.h"
#include "server/metrics/metrics.h"

namespace laneway {

enum class ModelState : std::uint8_t {
  kLoading,
  kReady,
  kUnloaded,      // By request.
  kOutOfService,  // It kept ending workers, its file has changed, or its settings are refused.
  kGone,          // Removed from the configuration, or replaced. Clients no longer see it.
};

// The size and time of change of a model's files, by which a reload tells that they are new.
struct FileStamps {
  bool operator==(const FileStamps&) const = default;

  std::string handler;
  std::string file;
};

// What one lane's worker last said of the graphs that it has captured on demand.
struct GraphCacheStatus {
  std::atomic<int> captured = 0;
  std::atomic<int> failed = 0;
};

// What changes while one load of a model serves. Every catalog that has that load shares it.
class LiveModel {
 public:
  explicit LiveModel(std::size_t lanes) : graph_caches(lanes) {}

  // From now on no worker loads it, and lanes fail its messages with `cause`. One thread only.
  void RefuseMessages(const absl::Status& cause) {
    if (barred_) return;
    refusal_ = cause;
    barred_ = true;
  }
  [[nodiscard]] absl::Status refusal() const { return barred_ ? refusal_ : absl::OkStatus(); }

  std::vector<GraphCacheStatus> graph_caches;  // By lane.
  std::atomic<bool> own_process_uses_gpu = false;

 private:
  absl::Status refusal_;
  std::atomic<bool> barred_ = false;
};

struct Pipeline;

// One version of one model.
struct CatalogEntry {
  // Ends its service. Messages already admitted still run.
  void Withdraw(ModelState next, std::string why);
  // Whether the last message that could need it has been answered.
  [[nodiscard]] bool drained() const { return leases.expired(); }

  ModelState state = ModelState::kLoading;
  std::string reason;       // Why it is not ready.
  bool resident = false;    // Whether workers may hold it.
  bool in_standby = false;  // Whether a standby worker holds it. Decided when it loads.
  ModelSetup setup;
  FileStamps stamps;
  ModelMetrics* metrics = nullptr;
  VersionStatistics* statistics = nullptr;
  std::shared_ptr<LiveModel> live;
  std::shared_ptr<const Pipeline> pipeline;  // Set for a pipeline, once its steps have loaded.
  // Every catalog in which it is ready holds the lease, and every message holds its catalog.
  std::shared_ptr<const void> lease;
  std::weak_ptr<const void> leases;
};

// Once published it never changes. A model keeps its index, which is the same in `config.models`,
// `report.models` and `entries`, until it is gone and no worker holds it.
struct Catalog {
  [[nodiscard]] bool listed(std::size_t model) const {
    return entries[model].state != ModelState::kGone;
  }

  Config config;
  bool loaded = false;  // Until then the report is blank.
  WorkerReport report;
  std::vector<CatalogEntry> entries;
};

// The catalog in force. The supervisor alone replaces it.
using CatalogStore = Published<Catalog>;

// The settings that only a restart changes, with `polling` decided. The catalog has the rest.
Config FixedSettings(Config config);

// The configuration's models, none of them loaded yet.
Catalog FirstCatalog(Config config, Metrics& metrics);

// A listed model, or NOT_FOUND. With no `version` it is the highest that is ready, if any is.
absl::StatusOr<std::size_t> FindModel(const Catalog& catalog, const std::string& name,
                                      const std::string& version);

// UNAVAILABLE, with the reason, unless the model is ready.
absl::Status CheckInService(const Catalog& catalog, std::size_t model);

// The shapes that have graphs, over all lanes.
int GraphCount(const Catalog& catalog, std::size_t model);

// "score", or "score version 2" for any but the first.
std::string NameWithVersion(const ModelConfig& model);

// An entry for config.models[model], which is yet to load.
CatalogEntry NewEntry(const Config& config, std::size_t model, Metrics& metrics);
FileStamps StampsOf(const ModelSpec& spec);

// Gives a worker's report the shapes that clients see. The catalog has only those.
void ShowReshapes(const ModelSpec& spec, ModelReport& report);

// Adds another worker's report of the same model. FAILED_PRECONDITION if their tensors differ.
absl::Status AddReport(ModelReport& known, const ModelReport& other);
absl::Status CheckSameTensors(const ModelReport& known, const ModelReport& other);

}  // namespace laneway

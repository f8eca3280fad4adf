// Changes the models of workers that go on serving.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "server/pool/worker_pool.h"
#include "server/reload_plan.h"

namespace laneway {

// For the supervisor's thread, while every worker is ready.
class Reloader {
 public:
  Reloader(ServerState& state, Dispatcher& dispatcher, WorkerPool& pool, ConfigSource source)
      : state_(state), dispatcher_(dispatcher), pool_(pool), source_(std::move(source)) {}

  // New models load beside the old, and then all changes take effect at once. A failure changes
  // nothing. The result is the indices that now stand for new models.
  absl::StatusOr<std::vector<std::size_t>> Carry(const ModelOrder& order);

  // Unloads the models that no message needs any longer.
  void Sweep();

 private:
  absl::StatusOr<ReloadPlan> Plan(const ModelOrder& order);
  absl::Status LoadEverywhere(const ModelSetup& model, ModelReport& report);
  absl::StatusOr<ModelReport> Prepare(std::size_t seat, const Chore& chore);
  void UnloadEverywhere(const ModelSetup& model);

  ServerState& state_;
  Dispatcher& dispatcher_;
  WorkerPool& pool_;
  ConfigSource source_;
};

}  // namespace laneway

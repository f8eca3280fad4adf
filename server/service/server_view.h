// What status calls and scrapes read of a running server.
#pragma once

#include <memory>
#include <string>

#include "server/control/control_loop.h"
#include "server/models/model_control_queue.h"
#include "server/service/service.h"
#include "server/workers/gated_processes.h"
#include "server/workers/worker_table.h"

namespace laneway {

// Any thread may call anything. None of it takes a lock that a message needs.
struct ServerView {
  [[nodiscard]] std::shared_ptr<const Catalog> catalog() const { return catalogs.Get(); }
  // Whether every lane has a worker or the first can do without, and the server is not stopping.
  [[nodiscard]] bool ready() const;
  [[nodiscard]] bool ModelReady(const Catalog& catalog, std::size_t model) const;
  [[nodiscard]] bool HasWorker(std::size_t lane) const;
  // Whether the first lane answers, and has no model that needs a worker.
  [[nodiscard]] bool ModelProcessesServeFirstLane(const Catalog& catalog) const;
  [[nodiscard]] std::uint64_t DeviceMemoryUsed() const;

  const Config& config;  // From FixedSettings.
  const CatalogStore& catalogs;
  const WorkerTable& workers;
  const WorkerTable& model_processes;
  const GatedProcesses& gated;
  const Metrics& metrics;
  const Service& service;
  const ModelControlQueue& requests;
  ControlLoop& control;  // Use it only once a catalog is `loaded`.
  TimePoint started = Clock::now();
};

std::string NeighbourWarning(int count);

}  // namespace laneway

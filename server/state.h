// What the parts of a running server share. Any thread may read it, with no lock.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/channel/channel.h"
#include "core/channel/messages.h"
#include "core/clock.h"
#include "core/cores.h"
#include "server/config/config.h"
#include "server/metrics/metrics.h"

namespace laneway {

enum class WorkerPhase : std::uint8_t { kStarting, kReady, kLost };

struct ServerState {
  ServerState(Config settings, Channel shared)
      : config(std::move(settings)),
        channel(std::move(shared)),
        metrics(config.lanes.size(), config.models.size()) {}

  [[nodiscard]] bool ready() const { return worker_phase == WorkerPhase::kReady && !draining; }

  const Config config;
  const bool polling = config.polling.value_or(UsableCores() >= kCoresToPoll);
  const TimePoint started = Clock::now();
  const Channel channel;
  Metrics metrics;
  // What the worker found and loaded. Null until it first is ready; a report that was once here
  // stays valid while the server runs.
  std::atomic<const WorkerReport*> report = nullptr;
  std::atomic<WorkerPhase> worker_phase = WorkerPhase::kStarting;
  std::atomic<int> worker_pid = 0;
  std::atomic<bool> draining = false;
};

}  // namespace laneway

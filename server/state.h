// What the parts of a running server share. Any thread may read it; only `steering` takes a lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>

#include "core/channel/channel.h"
#include "core/channel/messages.h"
#include "core/clock.h"
#include "core/cores.h"
#include "server/config/config.h"
#include "server/metrics/metrics.h"
#include "server/steering.h"

namespace laneway {

enum class WorkerPhase : std::uint8_t { kStarting, kReady, kLost };

struct ServerState {
  ServerState(Config settings, Channel shared)
      : config(std::move(settings)),
        channel(std::move(shared)),
        metrics(config.lanes.size(), config.models.size()) {}

  [[nodiscard]] bool ready() const { return worker_phase == WorkerPhase::kReady && !draining; }

  // Keeps `loaded` as long as the state, since its readers take no lock. One thread at a time.
  void Publish(WorkerReport loaded) {
    const WorkerReport& kept = reports_.emplace_front(std::move(loaded));
    steering.Start(config, kept);
    if (report == nullptr) cost_warnings = steering.Lock()->costs().Warnings();
    report = &kept;
  }

  const Config config;
  const bool polling = config.polling.value_or(UsableCores() >= kCoresToPoll);
  const TimePoint started = Clock::now();
  const Channel channel;
  Metrics metrics;
  // What the worker found and loaded. Null until it first is ready.
  std::atomic<const WorkerReport*> report = nullptr;
  // Use these two only once there is a report.
  mutable Steering steering;
  std::vector<std::string> cost_warnings;
  std::atomic<WorkerPhase> worker_phase = WorkerPhase::kStarting;
  std::atomic<int> worker_pid = 0;
  std::atomic<bool> draining = false;

 private:
  std::forward_list<WorkerReport> reports_;
};

}  // namespace laneway

// The processes that wait at launch gates: programs under `laneway run --lane`, Python models, and
// workers. Each joins through a local socket, and stays for as long as it keeps that open.
#pragma once

#include <absl/status/status.h>

#include <list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/base/published.h"
#include "core/ipc/gate_signal.h"
#include "server/config/config.h"
#include "server/control/control_loop.h"
#include "server/metrics/metrics.h"

namespace laneway {

struct GatedProcess {
  int pid = 0;
  std::string name;
  GatedRole role = GatedRole::kProgram;
  std::size_t lane = 0;
  bool on_gpu = false;
  std::uint64_t launches = 0;
  std::uint64_t gates = 0;
  std::uint64_t cut_operators = 0;
  Duration paused{};
};

// A thread of its own admits them, and sends them the heartbeat and the controller's choices.
class GatedProcesses {
 public:
  GatedProcesses(const Config& config, GateSignal& gates, ControlLoop& control, Metrics& metrics)
      : config_(config), gates_(gates), control_(control), metrics_(metrics) {}

  // Call it once, before a catalog is loaded. The socket's name follows from the
  // server's `address`, so that processes find a server that has been started again.
  absl::Status Listen(const std::string& address);
  // For any thread, once a catalog is loaded.
  [[nodiscard]] const std::string& socket() const { return socket_; }

  // For any thread.
  [[nodiscard]] std::shared_ptr<const std::vector<GatedProcess>> List() const {
    return list_.Get();
  }

 private:
  struct Member {
    Fd link;
    std::shared_ptr<GatePage> page;  // Null until its request has come.
    GatedProcess seen;
    TimePoint launched;
  };

  void Run(const std::stop_token& stop);
  void Accept();
  absl::Status Admit(Member& member);
  void Beat(TimePoint now);
  void Observe(Member& member, TimePoint now);
  void PublishPages();

  const Config& config_;
  GateSignal& gates_;
  ControlLoop& control_;
  Metrics& metrics_;
  std::string socket_;
  Fd listener_;
  std::list<Member> members_;
  std::size_t busy_lane_ = 0;  // The last in which a process has launched work lately.
  Published<std::vector<GatedProcess>> list_;
  std::jthread thread_;
};

}  // namespace laneway

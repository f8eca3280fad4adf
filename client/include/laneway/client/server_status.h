// A server's account of itself.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace laneway::client {

struct DeviceStatus {
  std::string kind;  // "cuda" or "cpu".
  std::string name;
  int index = 0;
  int sms = 0;  // Cores, on the cpu device.
  std::uint64_t memory_bytes = 0;
  std::uint64_t memory_used_bytes = 0;
  int neighbours = 0;      // Other processes that take turns with the server on the GPU.
  std::string pci_bus_id;  // Empty on the cpu device.
};

// From receipt to reply, over the messages answered OK since the server started.
struct Latency {
  std::uint64_t count = 0;
  double p50_us = 0;
  double p99_us = 0;
};

struct LaneStatus {
  std::string name;
  std::string gpu_share;   // As configured; empty when the mode chooses.
  std::string p99_target;  // As configured; empty when there is none.
  int sms = 0;             // What the hardware granted.
  int grid_limit = 0;      // 0 when there is none.
  int stream_priority = 0;
  std::uint64_t queue_messages = 0;  // Admitted and not yet answered.
  std::uint64_t queue_bytes = 0;
  std::uint64_t max_queue_messages = 0;
  std::uint64_t max_queue_bytes = 0;
  double busy_seconds = 0;  // Device time spent on this lane's batches.
  Latency latency;
  std::map<std::string, std::uint64_t> outcomes;
  // The target in force, and the idle p99 that it may be a multiple of. Each is 0 when the lane has
  // none, or it is not yet known.
  double target_us = 0;
  double idle_p99_us = 0;
  // Over recent messages: "met", "missed", or "unreachable" when `auto` has no setting that meets
  // it. Empty with no target, or too few messages to tell.
  std::string target_state;
  double paused_seconds = 0;  // The part of busy_seconds spent waiting at gates.
  double piece_us = 0;        // What long operators are cut to, where they are cut; 0 if never.
};

struct ModelStatus {
  std::string name;
  std::string handler;
  std::string lane;
  std::string description;     // The handler's own words, such as the sizes that it chose.
  std::int64_t max_batch = 1;  // 1 when messages are never batched.
  int graphs = 0;              // Captured CUDA graphs; with none, the model runs eagerly.
  std::string eager_reason;    // Why a model on the cuda device has no graphs.
  Latency latency;
  bool rows_independent = false;  // Whether its messages can be batched and sliced.
  std::int64_t slice_rows = 0;    // As configured; 0 when there is none.
  int gates = 0;                  // Put into its graphs, over all of them.
  double cost_us = 0;             // Uncontended device time at its latest size; 0 until known.
  std::int64_t version = 1;
  std::string state;   // "loading", "ready", "unloaded" or "out of service".
  std::string reason;  // Why it is unloaded or out of service.
};

// What `auto` last chose for one model's messages in one lane.
struct SettingStatus {
  std::string lane;
  std::string model;
  std::string isolation;  // "priority", "gate", "fence", "fence+gate", and so on.
  int sms = 0;
  int slices = 1;      // The parts that a message runs in.
  bool apart = false;  // Whether the first lane keeps to its own SMs meanwhile.
  std::string reason;
};

struct WorkerStatus {
  int pid = 0;
  std::string state;  // "starting", "ready" or "lost".
  std::uint64_t restarts = 0;
  std::string lane;         // Empty if it serves them all.
  int sms = 0;              // That the driver granted the process.
  bool mps_client = false;  // As the driver says.
  std::string model;        // Empty unless it is the process of one Python model.
};

// A process that waits at launch gates: a program, a Python model, or a later lane's own worker.
struct GatedProcessStatus {
  int pid = 0;
  std::string name;
  std::string lane;
  std::uint64_t launches = 0;
  std::uint64_t gates = 0;  // Put before those launches.
  std::uint64_t cut_operators = 0;
  double paused_seconds = 0;  // For which its gate was closed.
};

struct ServerStatus {
  std::string version;
  bool ready = false;
  double uptime_seconds = 0;
  DeviceStatus device;
  std::string isolation;            // The mode in force; never "auto".
  std::string isolation_requested;  // As configured.
  bool polling = false;             // Whether threads poll while traffic flows.
  std::vector<std::string> notes;   // What was chosen for the user, or has no effect, and why.
  std::vector<LaneStatus> lanes;    // Most urgent first.
  std::vector<ModelStatus> models;
  std::vector<WorkerStatus> workers;
  std::vector<SettingStatus> settings;  // Only `auto` has any.
  std::vector<WorkerStatus> standby;    // The first lane's standby worker, if there is one.
  std::vector<GatedProcessStatus> gated_processes;
  std::string gate_socket;  // The abstract Unix socket through which those join.
};

}  // namespace laneway::client

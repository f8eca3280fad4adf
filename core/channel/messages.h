// What the front end and a worker say on the control socket: one setup, then one report.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/model_spec.h"
#include "laneway/isolation.h"

namespace laneway {

// Where a worker finds the control socket and the channel's memory.
inline constexpr int kControlFd = 3;
inline constexpr int kChannelFd = 4;

struct LaneSetup {
  std::string name;
  std::optional<Share> share;
  std::string origin;  // Begins an error about this lane.
};

struct ModelSetup {
  ModelSpec spec;
  std::string origin;                  // Begins an error about this model.
  std::vector<std::size_t> seldom_in;  // Lanes that prepare only their usual setting for it.
};

struct WorkerSetup {
  DeviceChoice device;
  Isolation isolation = Isolation::kAuto;
  bool polling = false;
  bool floor = false;            // Run the benchmark's bare loop in place of the lanes.
  std::uint64_t slot_bytes = 0;  // Room for a batch's inputs, and as much for its outputs.
  std::vector<LaneSetup> lanes;
  std::vector<ModelSetup> models;
};

struct DeviceReport {
  DeviceKind kind = DeviceKind::kCpu;
  int index = 0;
  std::string name;
  int sms = 0;
  std::uint64_t memory = 0;
  Isolation isolation = Isolation::kNone;  // In force; never kAuto.
  std::vector<std::string> notes;          // What was chosen for the user, and why.
};

struct LaneReport {
  int sms = 0;
  int grid_limit = 0;
  int stream_priority = 0;
  int other_sms = 0;  // Of its other placement; 0 if it has none.
};

// One shape that a model ran on zeros, at load, on an idle device.
struct WarmUp {
  std::size_t lane = 0;
  std::uint64_t bytes = 0;
  std::int64_t nanoseconds = 0;
};

struct ModelReport {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  bool rows_independent = false;
  std::string description;
  int graphs = 0;                         // Shape buckets captured, over all lanes.
  std::string eager_reason;               // Why a model on the cuda device has none.
  int gates = 0;                          // In its graphs.
  std::vector<std::int64_t> slice_sizes;  // Ascending: the rows that `auto` may cut a message to.
  std::vector<WarmUp> warm_ups;
};

struct WorkerReport {
  DeviceReport device;
  std::vector<LaneReport> lanes;
  std::vector<ModelReport> models;
};

absl::Status SendSetup(int socket, const WorkerSetup& setup);
absl::Status SendReport(int socket, const absl::StatusOr<WorkerReport>& report);

// These fail with ABORTED when the peer closes the socket, and DEADLINE_EXCEEDED when it is late.
// A worker's own failure to start arrives as FAILED_PRECONDITION.
absl::StatusOr<WorkerSetup> ReceiveSetup(int socket, TimePoint deadline);
absl::StatusOr<WorkerReport> ReceiveReport(int socket, TimePoint deadline);

}  // namespace laneway

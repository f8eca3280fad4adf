// What runs batches: a GPU, or the CPU in its place.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>

#include "core/channel/channel.h"
#include "core/channel/messages.h"
#include "gpu/worker/batch_plan.h"
#include "gpu/worker/model.h"

namespace laneway {

// A job, captured so that one call replays it.
class Graph {
 public:
  virtual ~Graph() = default;
};

struct Job {
  std::uint32_t slot;
  const ModelInstance& instance;
  const BatchPlan& plan;
};

// One lane's part of a device. Only the lane's thread may use it, from within Occupy.
class LaneDevice {
 public:
  virtual ~LaneDevice() = default;

  [[nodiscard]] virtual const LanewayLane& lane() const = 0;
  [[nodiscard]] virtual int stream_priority() const { return 0; }

  // Binds the calling thread to the lane while `body` runs.
  virtual void Occupy(const std::function<void()>& body) = 0;
  // Ends loading, which runs at an ordinary priority.
  virtual absl::Status BeginServing() { return absl::OkStatus(); }

  [[nodiscard]] virtual Feedback& feedback(std::uint32_t slot) = 0;

  // A failure leaves the lane usable. The graph is good for the job's slot and plan only.
  virtual absl::StatusOr<std::unique_ptr<Graph>> Capture(const Job& job) = 0;

  // Starts moving the slot's inputs, computing and moving its outputs back, by `graph` if there is
  // one. Returns the handler's verdict; whatever that is, the slot is busy until Poll says not.
  virtual absl::Status Launch(const Job& job, const Graph* graph) = 0;

  // The job's device time once it is complete. It never blocks. An error means that the device is
  // lost, and the worker must exit.
  virtual absl::StatusOr<std::optional<Duration>> Poll(std::uint32_t slot) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceReport& report() const = 0;
  [[nodiscard]] virtual LaneDevice& lane(std::size_t index) = 0;
  // Call it from the thread that opened the device.
  [[nodiscard]] virtual std::uint64_t MemoryUsed() const = 0;
};

// These reserve every lane's buffers, most urgent first. `channel` must outlive the device.
absl::StatusOr<std::unique_ptr<Device>> OpenCpuDevice(const WorkerSetup& setup,
                                                      const Channel& channel);
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const WorkerSetup& setup,
                                                       const Channel& channel);

// Why this build or machine has no cuda device; nothing when it has.
std::optional<std::string> WhyNoCudaDevice();

}  // namespace laneway

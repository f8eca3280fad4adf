// What runs batches: a GPU, or the CPU in its place.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <span>

#include "core/ipc/channel.h"
#include "core/ipc/gate_signal.h"
#include "core/ipc/messages.h"
#include "gpu/worker/batch_plan.h"
#include "gpu/worker/model.h"
#include "gpu/worker/warm_launches.h"

namespace laneway {

// A job, captured so that one call replays it.
struct Graph {
  virtual ~Graph() = default;

  int gates = 0;
  bool in_second_context = false;
};

struct Job {
  std::uint32_t slot;
  const ModelInstance& instance;
  BatchPlan& plan;
  float least_open = 1;
  Duration piece{};  // If it runs eagerly, longer operators are cut to this.
};

// One lane's part of a device, in one placement. Only the lane's thread may use it, from within
// Occupy.
class LaneDevice {
 public:
  virtual ~LaneDevice() = default;

  [[nodiscard]] virtual const LanewayLane& lane() const = 0;
  [[nodiscard]] virtual int stream_priority() const { return 0; }

  // Binds the calling thread to the lane while `body` runs.
  virtual void Occupy(absl::FunctionRef<void()> body) = 0;
  // Makes the next job wait for those that another stream of the same lane has.
  virtual void Follow(LaneDevice& /*before*/) {}
  // Ends loading, which runs at an ordinary priority.
  virtual absl::Status BeginServing() { return absl::OkStatus(); }

  // A stream of the same placement whose graphs can run beside this one's; null if there is none.
  // Occupying this one occupies it too.
  [[nodiscard]] virtual LaneDevice* second_context() { return nullptr; }

  // Null if the placement makes none.
  [[nodiscard]] virtual WarmLaunches* warm_launches() { return nullptr; }

  // This placement's twin, with the same slots, on which another thread captures graphs for it
  // while it serves. It is made on the first call.
  virtual absl::StatusOr<LaneDevice*> CaptureDevice() {
    return absl::UnimplementedError("this device has no graphs");
  }

  [[nodiscard]] virtual Feedback& feedback(std::uint32_t slot) = 0;

  // A failure leaves the lane usable. The graph is good for the job's slot and plan only.
  // It may run the job, to find where gates pay, except on a capture device.
  virtual absl::StatusOr<std::unique_ptr<Graph>> Capture(const Job& job) = 0;

  // Starts moving the slot's inputs, computing and moving its outputs back, by `graph` if there is
  // one. Returns the handler's verdict; whatever that is, the slot is busy until Poll says not.
  virtual absl::Status Launch(const Job& job, const Graph* graph) = 0;

  // The job's times once it is complete. It never blocks. An error means that the device is
  // lost, and the worker must exit.
  virtual absl::StatusOr<std::optional<DeviceTimes>> Poll(std::uint32_t slot) = 0;
};

// In the order of `Placement`.
using Placements = std::span<const std::unique_ptr<LaneDevice>>;

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceReport& report() const = 0;
  [[nodiscard]] virtual Placements placements(std::size_t lane) = 0;
  // Call it after loading models, whose libraries may bring their own CUPTI. Returns notes on what
  // the launch gates cannot do.
  virtual std::vector<std::string> StartLaunchGates() { return {}; }
  // Call it from the thread that opened the device.
  [[nodiscard]] virtual std::uint64_t MemoryUsed() const = 0;
};

// These reserve the buffers of each lane that is served, most urgent first. `channel` and `gates`
// must outlive the device.
absl::StatusOr<std::unique_ptr<Device>> OpenCpuDevice(const WorkerSetup& setup,
                                                      const Channel& channel,
                                                      const GateSignal& gates);
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const WorkerSetup& setup,
                                                       const Channel& channel,
                                                       const GateSignal& gates);

// Why this build or machine has no cuda device; nothing when it has.
std::optional<std::string> WhyNoCudaDevice();

}  // namespace laneway

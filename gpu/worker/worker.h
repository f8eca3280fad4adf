// A device, the models loaded on it, and a thread for each lane that it serves.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>

#include "core/ipc/channel.h"
#include "core/ipc/messages.h"
#include "gpu/worker/device.h"
#include "gpu/worker/lane_thread.h"

namespace laneway {

// Use it from the thread that started it. Destroying it waits for the work in flight.
class Worker {
 public:
  struct Options {
    WorkerSetup setup;
    std::filesystem::path builtin_dir;
    // Called, on any thread, when the device is lost.
    std::function<void(const absl::Status&)> on_fault;
    // Asked between the steps of a load, which ends early once it is true.
    std::function<bool()> abandoned = [] { return false; };
  };

  // Returns once every model is warm on every lane. `channel` and `gates` must outlive the worker,
  // and the slots are the worker's until then.
  static absl::StatusOr<std::unique_ptr<Worker>> Start(Options options, const Channel& channel,
                                                       const GateSignal& gates);

  // As of the start.
  [[nodiscard]] const WorkerReport& report() const { return report_; }

  // The lanes go on serving meanwhile.
  absl::StatusOr<ModelReport> Execute(const ModelCommand& command);

  // Writes the device's memory use to the channel.
  void PublishMemoryUse() const;

 private:
  struct Loaded {
    std::unique_ptr<Model> model;
    ModelReport report;
  };

  Worker(Options options, const Channel& channel)
      : options_(std::move(options)), channel_(channel) {}

  absl::Status OpenDevice(const GateSignal& gates);
  void StartLanes();
  absl::Status PrepareLane(std::size_t lane);
  absl::Status Load(const ModelSetup& setup);
  absl::Status Prepare(const ModelSetup& setup, std::size_t lane, std::uint32_t slot);
  absl::Status RunSteps(std::size_t lane, const Steps& steps);
  void Unload(std::size_t index);

  Options options_;
  const Channel& channel_;
  WorkerReport report_;
  bool serving_ = false;
  std::unique_ptr<Device> device_;
  std::map<std::size_t, Loaded> models_;
  ModelTable table_;
  std::map<std::size_t, LaneThread> lanes_;
};

}  // namespace laneway

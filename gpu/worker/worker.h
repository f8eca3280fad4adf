// A device, the models loaded on it, and a thread for each lane.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "core/channel/channel.h"
#include "core/channel/messages.h"
#include "gpu/worker/device.h"

namespace laneway {

class Executor;

// Destroying it waits for the work in flight.
class Worker {
 public:
  struct Options {
    WorkerSetup setup;
    std::filesystem::path builtin_dir;
    // Called on a lane's thread when the device is lost. That lane answers nothing more.
    std::function<void(const absl::Status&)> on_fault;
  };

  // Returns once every model is warm on every lane. `channel` must outlive the worker, and its
  // slots are the worker's until then.
  static absl::StatusOr<std::unique_ptr<Worker>> Start(Options options, const Channel& channel);

  [[nodiscard]] const WorkerReport& report() const { return report_; }

  // Writes the device's memory use to the channel. Call it from the thread that called Start.
  void PublishMemoryUse() const;

 private:
  Worker(Options options, const Channel& channel)
      : options_(std::move(options)), channel_(channel) {}

  absl::Status OpenDevice();
  absl::Status LoadModels();
  absl::Status StartLane(std::size_t lane);
  absl::Status PrepareModel(std::size_t lane, std::size_t index, Executor& executor);
  absl::Status PrepareLane(std::size_t lane, Executor& executor);

  Options options_;
  const Channel& channel_;
  WorkerReport report_;
  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<Model>> models_;
  std::vector<std::jthread> lanes_;
};

}  // namespace laneway

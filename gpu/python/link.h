// A Python model's end of the control socket and the channel.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <optional>
#include <vector>

#include "core/ipc/channel.h"
#include "core/ipc/messages.h"
#include "gpu/python/model_gates.h"

namespace laneway {

// One thread uses it, and runs one batch at a time. It must last until the process ends.
class ModelLink {
 public:
  struct Job {
    std::size_t lane = 0;
    std::uint32_t slot = 0;
  };

  // Takes the setup from the control socket, and starts the heartbeat.
  static absl::StatusOr<ModelLink*> Open();

  [[nodiscard]] const WorkerSetup& setup() const { return setup_; }
  [[nodiscard]] const Channel& channel() const { return channel_; }

  // Tells the front end how the load ended.
  void Report(const absl::StatusOr<ModelReport>& model);

  // Waits for a batch, and as a rule takes the most urgent lane's. Nothing once the front end has
  // gone.
  std::optional<Job> Next();
  // Hands back the batch that Next gave, whose outputs are in place. BatchResult explains `more`.
  // `compute` is for outputs that another thread made, before the batch was taken.
  void Finish(const absl::Status& verdict, std::uint32_t more,
              std::optional<Duration> compute = {});

 private:
  ModelLink(WorkerSetup setup, Channel channel, ModelGates gates)
      : setup_(std::move(setup)),
        channel_(std::move(channel)),
        gates_(gates),
        cursors_(setup_.lanes.size()) {}

  std::optional<Job> TryTake();

  const WorkerSetup setup_;
  const Channel channel_;
  const ModelGates gates_;
  std::vector<std::uint32_t> cursors_;  // By lane.
  std::atomic<bool> serving_ = false;
  std::atomic<bool> dismissed_ = false;
  std::uint64_t taken_ = 0;
  Job job_;
  TimePoint started_;
  TimePoint spins_until_;
};

}  // namespace laneway

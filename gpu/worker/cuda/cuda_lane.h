// One placement of one lane of the cuda device: its streams, and its graphs.
#pragma once

#include "gpu/worker/cuda/cuda_slots.h"
#include "gpu/worker/device.h"
#include "gpu/worker/stall_guard.h"
#include "laneway/lanes.h"

namespace laneway {

class CudaLane final : public LaneDevice {
 public:
  // The lane's place among all lanes, its claims in the gate signal, and the worker's stall guard.
  struct Rank {
    std::size_t index = 0;
    const std::atomic<std::uint32_t>* claims = nullptr;
    StallGuard* guard = nullptr;
  };

  struct Role {
    bool captures_only = false;  // These two are as in LanewayLane.
    int context = 0;
    const CudaLane* copies_with = nullptr;  // A placement whose streams for copying it shares.
  };

  // `lane` and `slots` must outlive it.
  static absl::StatusOr<std::unique_ptr<CudaLane>> Make(Lane& lane, const CudaSlots& slots,
                                                        Rank rank, Role role);
  absl::Status AddSecondContext();
  absl::Status AddWarmLaunches();

  [[nodiscard]] const LanewayLane& lane() const override { return view_; }
  [[nodiscard]] int stream_priority() const override { return lane_.stream_priority(); }
  void Occupy(absl::FunctionRef<void()> body) override;
  void Follow(LaneDevice& before) override;
  [[nodiscard]] LaneDevice* second_context() override { return second_context_.get(); }
  [[nodiscard]] WarmLaunches* warm_launches() override { return warm_launches_.get(); }
  absl::StatusOr<LaneDevice*> CaptureDevice() override;
  Feedback& feedback(std::uint32_t slot) override;
  absl::StatusOr<std::unique_ptr<Graph>> Capture(const Job& job) override;
  absl::Status Launch(const Job& job, const Graph* graph) override;
  absl::StatusOr<std::optional<DeviceTimes>> Poll(std::uint32_t slot) override;

 private:
  CudaLane(Lane& lane, const CudaSlots& slots, Rank rank, Role role);

  cudaStream_t StreamForCopies(Role role, cudaStream_t CudaLane::* direction);
  [[nodiscard]] BatchView::Memory MemoryOf(const Job& job);
  void* Allocate(std::size_t bytes);
  void Yield(cudaStream_t stream);
  absl::Status RunEagerly(const Job& job);
  absl::Status Open(const Job& job);
  absl::Status Close(const Job& job);
  absl::Status Upload(const Job& job);
  absl::Status Download(const Job& job);
  absl::StatusOr<OwnedGraph> Record(absl::FunctionRef<absl::Status()> work);
  absl::StatusOr<OwnedGraph> CaptureWithGates(const Job& job, int& gates);
  absl::StatusOr<OwnedGraph> SurroundHandlersGraph(const Job& job, const BatchView& view);

  Lane& lane_;
  const CudaSlots& slots_;
  Rank rank_;
  StageGate gate_;
  cudaStream_t compute_;
  cudaStream_t upload_;
  cudaStream_t download_;
  OwnedEvent mark_;  // A wait takes an event as it stands, so one serves for every wait.
  LanewayLane view_;
  bool yields_ = false;       // Not during a capture: a graph gets its gates afterwards.
  bool lacked_pool_ = false;  // Whether the handler asked for memory, and the GPU has no pool.
  std::array<std::uint32_t, kSlotsPerContext> cut_operators_{};  // Of each slot's job.
  absl::Status lost_;     // The first failure of Laneway's own calls.
  TimePoint next_check_;  // When Poll next asks the driver whether the device is still well.
  std::unique_ptr<CudaLane> second_context_;
  std::unique_ptr<WarmLaunches> warm_launches_;
  std::optional<Lane> capture_lane_;
  std::unique_ptr<CudaLane> capture_device_;
};

}  // namespace laneway

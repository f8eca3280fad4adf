// One lane of the cuda device: its streams, its slots' device buffers, and its graphs.
#pragma once

#include <array>

#include "gpu/worker/cuda/handles.h"
#include "gpu/worker/cuda/staging.h"
#include "gpu/worker/device.h"
#include "laneway/lanes.h"

namespace laneway {

class CudaLane final : public LaneDevice {
 public:
  // Pins the lane's slots, and allocates all that serving will need. `lane` must outlive it.
  static absl::StatusOr<std::unique_ptr<CudaLane>> Make(Lane& lane, int device,
                                                        const Channel& channel, std::size_t index);

  [[nodiscard]] const LanewayLane& lane() const override { return view_; }
  [[nodiscard]] int stream_priority() const override { return lane_.stream_priority(); }
  void Occupy(const std::function<void()>& body) override;
  Feedback& feedback(std::uint32_t slot) override;
  absl::StatusOr<std::unique_ptr<Graph>> Capture(const Job& job) override;
  absl::Status Launch(const Job& job, const Graph* graph) override;
  absl::StatusOr<std::optional<Duration>> Poll(std::uint32_t slot) override;

 private:
  // Host memory that the device writes. The host watches `elapsed_ns` and so learns of completion
  // with no driver call, whose locks another lane's launch may want.
  struct Receipt {
    alignas(64) std::uint64_t elapsed_ns;
    alignas(64) Feedback feedback;
  };

  // Device memory.
  struct Ledger {
    StageState stage;
    std::uint64_t elapsed_ns;  // Of a large batch, until its outputs have been copied.
  };

  struct SlotBuffers {
    std::byte* host_inputs = nullptr;
    std::byte* host_outputs = nullptr;
    std::byte* mapped_inputs = nullptr;  // The same two, as kernels address them.
    std::byte* mapped_outputs = nullptr;
    OwnedDeviceMemory inputs;
    OwnedDeviceMemory outputs;
    OwnedDeviceMemory ledger_memory;
    OwnedHostMemory receipt_memory;
    OwnedEvent uploaded;
    OwnedEvent computed;

    [[nodiscard]] Ledger* ledger() const { return static_cast<Ledger*>(ledger_memory.get()); }
    [[nodiscard]] Receipt& receipt() const { return *static_cast<Receipt*>(receipt_memory.get()); }
  };

  explicit CudaLane(Lane& lane);
  absl::Status MakePool(int device);
  absl::Status MakeSlot(const Slot& slot, SlotBuffers& buffers);

  [[nodiscard]] BatchView::Memory MemoryOf(const Job& job);
  absl::Status Open(const Job& job);
  absl::Status Close(const Job& job);
  absl::Status Upload(const Job& job);
  absl::Status Download(const Job& job);
  absl::StatusOr<OwnedGraph> Record(const std::function<absl::Status()>& work);
  absl::StatusOr<OwnedGraph> SurroundHandlersGraph(const Job& job, const LanewayBatch& batch);

  Lane& lane_;
  cudaStream_t compute_;
  cudaStream_t upload_;
  cudaStream_t download_;
  OwnedPinning pinning_;
  OwnedPool pool_;
  std::array<SlotBuffers, kSlotsPerLane> slots_;
  LanewayLane view_;
  absl::Status lost_;     // The first failure of Laneway's own calls.
  TimePoint next_check_;  // When Poll next asks the driver whether the device is still well.
};

}  // namespace laneway

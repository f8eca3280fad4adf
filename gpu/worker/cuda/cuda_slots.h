// The memory of one lane of the cuda device, which all of its placements share.
#pragma once

#include <absl/status/statusor.h>

#include <array>

#include "core/ipc/channel.h"
#include "gpu/worker/batch_plan.h"
#include "gpu/worker/cuda/handles.h"
#include "gpu/worker/cuda/staging.h"

namespace laneway {

inline constexpr std::string_view kNoMemoryPools =
    "this GPU has no memory pools, so a handler cannot allocate from its lane (MakeScratch, "
    "LaneAllocator, ThrustPolicy), and must make its scratch memory when it is instantiated";

// Host memory that kernels can address for as long as this lives.
class PinnedMemory {
 public:
  // `what` names it in an error.
  static absl::StatusOr<PinnedMemory> Pin(std::span<std::byte> memory, std::string_view what);

  // An address within it, as kernels have it.
  [[nodiscard]] std::byte* Mapped(void* host) const;

 private:
  OwnedPinning pinning_;
  std::byte* mapped_ = nullptr;
};

class CudaSlots {
 public:
  // Host memory that the device writes. The host watches `elapsed_ns` and so learns of completion
  // with no driver call, whose locks another lane's launch may want.
  struct Receipt {
    alignas(64) std::uint64_t elapsed_ns;  // 0 while the slot has a batch on the device.
    StageNote note;
    alignas(64) Feedback feedback;
  };

  // Device memory.
  struct Ledger {
    StageState stage;
    std::uint64_t elapsed_ns;  // Of a large batch, until its outputs have been copied.
  };

  struct Buffers {
    std::byte* host_inputs = nullptr;
    std::byte* host_outputs = nullptr;
    std::byte* mapped_inputs = nullptr;  // The same two, as kernels address them.
    std::byte* mapped_outputs = nullptr;
    OwnedDeviceMemory inputs;
    OwnedDeviceMemory outputs;
    OwnedDeviceMemory ledger_memory;
    OwnedHostMemory receipt_memory;

    [[nodiscard]] Ledger* ledger() const { return static_cast<Ledger*>(ledger_memory.get()); }
    [[nodiscard]] Receipt& receipt() const { return *static_cast<Receipt*>(receipt_memory.get()); }
  };

  // Pins the lane's part of the channel, and allocates all that serving will need.
  static absl::StatusOr<std::unique_ptr<CudaSlots>> Make(int device, const Channel& channel,
                                                         std::size_t lane,
                                                         const std::uint32_t* claims);

  [[nodiscard]] const Buffers& at(std::uint32_t slot) const { return slots_.at(slot); }
  [[nodiscard]] std::uint64_t slot_bytes() const { return slot_bytes_; }
  // Its batches on the device. Any thread may ask.
  [[nodiscard]] int Unfinished() const;
  // Null on a GPU that has no memory pools, as some vGPUs have none.
  [[nodiscard]] cudaMemPool_t pool() const { return pool_.get(); }
  // The gate signal's claims on this lane, as kernels address them.
  [[nodiscard]] const std::uint32_t* claims() const { return claims_; }

 private:
  CudaSlots() = default;
  absl::Status MakePool(int device);
  absl::Status MakeSlot(const Slot& slot, Buffers& buffers) const;

  std::uint64_t slot_bytes_ = 0;
  PinnedMemory areas_;
  const std::uint32_t* claims_ = nullptr;
  OwnedPool pool_;
  std::array<Buffers, kSlotsPerContext> slots_;
};

}  // namespace laneway

#include "gpu/worker/cuda/cuda_slots.h"

#include <algorithm>
#include <atomic>

#include "core/base/status.h"

namespace laneway {

absl::StatusOr<PinnedMemory> PinnedMemory::Pin(std::span<std::byte> memory, std::string_view what) {
  PinnedMemory made;
  LANEWAY_RETURN_IF_ERROR(Acquire(made.pinning_, Cat("cannot pin ", what), [&](void** pinned) {
    *pinned = memory.data();
    return cudaHostRegister(memory.data(), memory.size(),
                            cudaHostRegisterMapped | cudaHostRegisterPortable);
  }));
  void* mapped = nullptr;
  LANEWAY_RETURN_IF_ERROR(
      CudaStatus(cudaHostGetDevicePointer(&mapped, memory.data(), 0), Cat("cannot map ", what)));
  made.mapped_ = static_cast<std::byte*>(mapped);
  return made;
}

std::byte* PinnedMemory::Mapped(void* host) const {
  return mapped_ + (static_cast<std::byte*>(host) - static_cast<std::byte*>(pinning_.get()));
}

absl::StatusOr<std::unique_ptr<CudaSlots>> CudaSlots::Make(int device, const Channel& channel,
                                                           std::size_t lane,
                                                           const std::uint32_t* claims) {
  std::unique_ptr<CudaSlots> made(new CudaSlots());
  made->slot_bytes_ = channel.slot_bytes();
  made->claims_ = claims;
  LANEWAY_ASSIGN_OR_RETURN(made->areas_, PinnedMemory::Pin(channel.areas(lane), "its buffers"));
  LANEWAY_RETURN_IF_ERROR(made->MakePool(device));
  for (std::uint32_t slot = 0; slot < kSlotsPerContext; ++slot) {
    LANEWAY_RETURN_IF_ERROR(made->MakeSlot(channel.slot(lane, slot), made->slots_.at(slot)));
  }
  LANEWAY_RETURN_IF_ERROR(CudaStatus(cudaStreamSynchronize(nullptr), "cannot clear a buffer"));
  return made;
}

int CudaSlots::Unfinished() const {
  return static_cast<int>(std::ranges::count_if(
      slots_, [](const Buffers& slot) { return std::atomic_ref(slot.receipt().elapsed_ns) == 0; }));
}

absl::Status CudaSlots::MakePool(int device) {
  int supported = 0;
  LANEWAY_RETURN_IF_ERROR(
      CudaStatus(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device),
                 "cannot tell whether the GPU has memory pools"));
  if (supported == 0) return absl::OkStatus();
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  LANEWAY_RETURN_IF_ERROR(Acquire(pool_, "cannot make a memory pool", [&](cudaMemPool_t* pool) {
    return cudaMemPoolCreate(pool, &properties);
  }));
  // The pool keeps what it once had, so that only a new peak goes to the driver.
  std::uint64_t keep = UINT64_MAX;
  return CudaStatus(cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &keep),
                    "cannot set up a memory pool");
}

absl::Status CudaSlots::MakeSlot(const Slot& slot, Buffers& buffers) const {
  const auto allocate = [](OwnedDeviceMemory& owner, std::size_t bytes) {
    LANEWAY_RETURN_IF_ERROR(Acquire(owner, "cannot allocate its buffers (max_message sizes them)",
                                    [&](void** memory) { return cudaMalloc(memory, bytes); }));
    return CudaStatus(cudaMemset(owner.get(), 0, bytes), "cannot clear a buffer");
  };
  LANEWAY_RETURN_IF_ERROR(allocate(buffers.inputs, slot.inputs.size()));
  LANEWAY_RETURN_IF_ERROR(allocate(buffers.outputs, slot.outputs.size()));
  LANEWAY_RETURN_IF_ERROR(allocate(buffers.ledger_memory, sizeof(Ledger)));
  LANEWAY_RETURN_IF_ERROR(Acquire(buffers.receipt_memory, "cannot pin memory", [](void** memory) {
    return cudaHostAlloc(memory, sizeof(Receipt), cudaHostAllocMapped | cudaHostAllocPortable);
  }));
  buffers.receipt() = {.elapsed_ns = 1, .note = {.least_open = 1}};
  buffers.host_inputs = slot.inputs.data();
  buffers.host_outputs = slot.outputs.data();
  buffers.mapped_inputs = areas_.Mapped(buffers.host_inputs);
  buffers.mapped_outputs = areas_.Mapped(buffers.host_outputs);
  return absl::OkStatus();
}

}  // namespace laneway

#include "gpu/worker/cuda/cuda_lane.h"

#include <atomic>
#include <cstdint>

#include "core/status.h"

namespace laneway {
namespace {

// Up to this size the staging kernels move a batch. Above it the copy engines do, on streams of
// their own, while the lane's other slot computes.
constexpr std::uint64_t kLargestStagedCopy = std::uint64_t{1} << 20U;
constexpr Duration kHealthCheckPeriod = std::chrono::milliseconds(100);

bool StagesInputs(const Job& job) { return EndOf(job.plan.inputs) <= kLargestStagedCopy; }
bool StagesOutputs(const Job& job) { return EndOf(job.plan.outputs) <= kLargestStagedCopy; }

struct CudaGraph final : Graph {
  OwnedGraphExec executable;
};

}  // namespace

CudaLane::CudaLane(Lane& lane)
    : lane_(lane),
      compute_(lane.NewStream()),
      upload_(lane.NewStream()),
      download_(lane.NewStream()),
      view_{.size = sizeof view_,
            .name = lane.name().c_str(),
            .device = LANEWAY_CUDA,
            .stream = compute_,
            .sms = lane.sms(),
            .grid_limit = lane.grid_limit(),
            .allocate =
                [](const LanewayLane* view, std::size_t bytes) {
                  const auto& self = *static_cast<CudaLane*>(view->owner);
                  void* memory = nullptr;
                  const cudaError_t result = cudaMallocFromPoolAsync(
                      &memory, std::max<std::size_t>(bytes, 1), self.pool_.get(), self.compute_);
                  return CudaStatus(result, "allocate").ok() ? memory : nullptr;
                },
            .deallocate =
                [](const LanewayLane* view, void* memory) {
                  auto& self = *static_cast<CudaLane*>(view->owner);
                  if (memory == nullptr) return;
                  self.lost_.Update(CudaStatus(cudaFreeAsync(memory, self.compute_), "deallocate"));
                },
            .parallel_for =
                [](const LanewayLane*, std::int64_t count, void (*task)(void*, std::int64_t),
                   void* argument) {
                  for (std::int64_t i = 0; i < count; ++i) task(argument, i);
                },
            .owner = this} {}

absl::StatusOr<std::unique_ptr<CudaLane>> CudaLane::Make(Lane& lane, int device,
                                                         const Channel& channel,
                                                         std::size_t index) {
  const Lane::Scope scope(lane);
  std::unique_ptr<CudaLane> made(new CudaLane(lane));
  const std::span<std::byte> areas = channel.areas(index);
  LANEWAY_RETURN_IF_ERROR(Acquire(made->pinning_, "cannot pin its buffers", [&](void** pinned) {
    *pinned = areas.data();
    return cudaHostRegister(areas.data(), areas.size(),
                            cudaHostRegisterMapped | cudaHostRegisterPortable);
  }));
  LANEWAY_RETURN_IF_ERROR(made->MakePool(device));
  for (std::uint32_t slot = 0; slot < kSlotsPerLane; ++slot) {
    LANEWAY_RETURN_IF_ERROR(made->MakeSlot(channel.slot(index, slot), made->slots_.at(slot)));
  }
  return made;
}

absl::Status CudaLane::MakePool(int device) {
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

absl::Status CudaLane::MakeSlot(const Slot& slot, SlotBuffers& buffers) {
  const auto allocate = [this](OwnedDeviceMemory& owner, std::size_t bytes) {
    LANEWAY_RETURN_IF_ERROR(Acquire(owner, "cannot allocate its buffers (max_message sizes them)",
                                    [&](void** memory) { return cudaMalloc(memory, bytes); }));
    return CudaStatus(cudaMemsetAsync(owner.get(), 0, bytes, compute_), "cannot clear a buffer");
  };
  LANEWAY_RETURN_IF_ERROR(allocate(buffers.inputs, slot.inputs.size()));
  LANEWAY_RETURN_IF_ERROR(allocate(buffers.outputs, slot.outputs.size()));
  LANEWAY_RETURN_IF_ERROR(allocate(buffers.ledger_memory, sizeof(Ledger)));
  LANEWAY_RETURN_IF_ERROR(Acquire(buffers.receipt_memory, "cannot pin memory", [](void** memory) {
    return cudaHostAlloc(memory, sizeof(Receipt), cudaHostAllocMapped | cudaHostAllocPortable);
  }));
  for (OwnedEvent* event : {&buffers.uploaded, &buffers.computed}) {
    LANEWAY_RETURN_IF_ERROR(Acquire(*event, "cannot make an event", [](cudaEvent_t* made) {
      return cudaEventCreateWithFlags(made, cudaEventDisableTiming);
    }));
  }
  buffers.host_inputs = slot.inputs.data();
  buffers.host_outputs = slot.outputs.data();
  void* mapped = nullptr;
  LANEWAY_RETURN_IF_ERROR(
      CudaStatus(cudaHostGetDevicePointer(&mapped, buffers.host_inputs, 0), "cannot map a slot"));
  buffers.mapped_inputs = static_cast<std::byte*>(mapped);
  buffers.mapped_outputs = buffers.mapped_inputs + (buffers.host_outputs - buffers.host_inputs);
  return CudaStatus(cudaStreamSynchronize(compute_), "cannot clear a buffer");
}

void CudaLane::Occupy(const std::function<void()>& body) {
  const Lane::Scope scope(lane_);
  body();
}

Feedback& CudaLane::feedback(std::uint32_t slot) { return slots_.at(slot).receipt().feedback; }

BatchView::Memory CudaLane::MemoryOf(const Job& job) {
  const SlotBuffers& slot = slots_.at(job.slot);
  return {static_cast<std::byte*>(slot.inputs.get()), static_cast<std::byte*>(slot.outputs.get()),
          &feedback(job.slot)};
}

absl::Status CudaLane::Open(const Job& job) {
  const SlotBuffers& slot = slots_.at(job.slot);
  const StageCopy copy{slot.mapped_inputs, slot.inputs.get(),
                       StagesInputs(job) ? EndOf(job.plan.inputs) : 0};
  return CudaStatus(OpenBatch(&slot.ledger()->stage, copy, view_.sms, compute_), "opening a batch");
}

absl::Status CudaLane::Close(const Job& job) {
  const SlotBuffers& slot = slots_.at(job.slot);
  const bool staged = StagesOutputs(job);
  const StageCopy copy{slot.outputs.get(), slot.mapped_outputs,
                       staged ? EndOf(job.plan.outputs) : 0};
  std::uint64_t* elapsed_ns = staged ? &slot.receipt().elapsed_ns : &slot.ledger()->elapsed_ns;
  return CudaStatus(CloseBatch(&slot.ledger()->stage, copy, elapsed_ns, view_.sms, compute_),
                    "closing a batch");
}

absl::Status CudaLane::Upload(const Job& job) {
  const SlotBuffers& slot = slots_.at(job.slot);
  cudaError_t result = cudaMemcpyAsync(slot.inputs.get(), slot.host_inputs, EndOf(job.plan.inputs),
                                       cudaMemcpyHostToDevice, upload_);
  if (result == cudaSuccess) result = cudaEventRecord(slot.uploaded.get(), upload_);
  if (result == cudaSuccess) result = cudaStreamWaitEvent(compute_, slot.uploaded.get(), 0);
  return CudaStatus(result, "uploading a batch");
}

absl::Status CudaLane::Download(const Job& job) {
  const SlotBuffers& slot = slots_.at(job.slot);
  const auto copy = [this](void* to, const void* from, std::size_t bytes) {
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, download_);
  };
  cudaError_t result = cudaEventRecord(slot.computed.get(), compute_);
  if (result == cudaSuccess) result = cudaStreamWaitEvent(download_, slot.computed.get(), 0);
  if (result == cudaSuccess) {
    result = copy(slot.host_outputs, slot.outputs.get(), EndOf(job.plan.outputs));
  }
  if (result == cudaSuccess) {
    result = copy(&slot.receipt().elapsed_ns, &slot.ledger()->elapsed_ns, sizeof(std::uint64_t));
  }
  return CudaStatus(result, "downloading a batch");
}

absl::StatusOr<OwnedGraph> CudaLane::Record(const std::function<absl::Status()>& work) {
  LANEWAY_RETURN_IF_ERROR(CudaStatus(
      cudaStreamBeginCapture(compute_, cudaStreamCaptureModeThreadLocal), "cannot begin capture"));
  absl::Status status = work();
  OwnedGraph graph;
  status.Update(Acquire(graph, "cannot capture",
                        [&](cudaGraph_t* made) { return cudaStreamEndCapture(compute_, made); }));
  if (!status.ok()) return status;
  return graph;
}

absl::StatusOr<OwnedGraph> CudaLane::SurroundHandlersGraph(const Job& job,
                                                           const LanewayBatch& batch) {
  LANEWAY_ASSIGN_OR_RETURN(void* captured, job.instance.Capture(batch));
  const OwnedGraph body(static_cast<cudaGraph_t>(captured));
  LANEWAY_ASSIGN_OR_RETURN(const OwnedGraph open, Record([&] { return Open(job); }));
  LANEWAY_ASSIGN_OR_RETURN(const OwnedGraph close, Record([&] { return Close(job); }));
  OwnedGraph whole;
  LANEWAY_RETURN_IF_ERROR(Acquire(whole, "cannot make a graph",
                                  [](cudaGraph_t* made) { return cudaGraphCreate(made, 0); }));
  cudaGraphNode_t last = nullptr;
  for (cudaGraph_t part : {open.get(), body.get(), close.get()}) {
    cudaGraphNode_t node = nullptr;
    const bool first = last == nullptr;
    LANEWAY_RETURN_IF_ERROR(
        CudaStatus(cudaGraphAddChildGraphNode(&node, whole.get(), first ? nullptr : &last,
                                              first ? 0 : 1, part),
                   "cannot use the handler's graph"));
    last = node;
  }
  return whole;
}

absl::StatusOr<std::unique_ptr<Graph>> CudaLane::Capture(const Job& job) {
  const BatchView view(job.instance.model(), job.plan, MemoryOf(job));
  const auto work = [&] {
    LANEWAY_RETURN_IF_ERROR(Open(job));
    LANEWAY_RETURN_IF_ERROR(job.instance.Enqueue(view.get()));
    return Close(job);
  };
  LANEWAY_ASSIGN_OR_RETURN(const OwnedGraph recorded, job.instance.captures_itself()
                                                          ? SurroundHandlersGraph(job, view.get())
                                                          : Record(work));
  auto graph = std::make_unique<CudaGraph>();
  LANEWAY_RETURN_IF_ERROR(
      Acquire(graph->executable, "cannot instantiate the graph", [&](cudaGraphExec_t* made) {
        return cudaGraphInstantiateWithFlags(made, recorded.get(), 0);
      }));
  return graph;
}

absl::Status CudaLane::Launch(const Job& job, const Graph* graph) {
  std::atomic_ref(slots_.at(job.slot).receipt().elapsed_ns).store(0);
  if (!StagesInputs(job)) lost_.Update(Upload(job));
  absl::Status verdict;
  if (graph != nullptr) {
    cudaGraphExec_t executable = static_cast<const CudaGraph*>(graph)->executable.get();
    lost_.Update(CudaStatus(cudaGraphLaunch(executable, compute_), "launching a graph"));
  } else {
    lost_.Update(Open(job));
    verdict = job.instance.Enqueue(BatchView(job.instance.model(), job.plan, MemoryOf(job)).get());
    // A handler that shares this CUDA runtime may have left its own error behind.
    verdict.Update(CudaStatus(cudaGetLastError(), "the handler's launch failed"));
    lost_.Update(Close(job));
  }
  if (!StagesOutputs(job)) lost_.Update(Download(job));
  next_check_ = Clock::now() + kHealthCheckPeriod;
  return verdict;
}

absl::StatusOr<std::optional<Duration>> CudaLane::Poll(std::uint32_t slot) {
  LANEWAY_RETURN_IF_ERROR(lost_);
  const std::uint64_t elapsed_ns = std::atomic_ref(slots_.at(slot).receipt().elapsed_ns).load();
  if (elapsed_ns != 0) return std::optional(Duration(elapsed_ns));
  // After a fault the receipt never comes.
  if (const TimePoint now = Clock::now(); now >= next_check_) {
    next_check_ = now + kHealthCheckPeriod;
    const cudaError_t health = cudaStreamQuery(compute_);
    if (health != cudaErrorNotReady) LANEWAY_RETURN_IF_ERROR(CudaStatus(health, "the GPU faulted"));
  }
  return std::optional<Duration>();
}

}  // namespace laneway

#include "gpu/worker/cuda/cuda_lane.h"

#include <atomic>
#include <cstdint>

#include "core/base/status.h"
#include "gpu/launch_gates/launch_gates.h"
#include "gpu/worker/cuda/empty_graph.h"

namespace laneway {
namespace {

// Up to this size the staging kernels move a batch. Above it the copy engines do, on streams of
// their own, while the lane's other slot computes.
constexpr std::uint64_t kMaxStagedCopy = std::uint64_t{1} << 20U;
constexpr Duration kHealthCheckPeriod = std::chrono::milliseconds(100);

bool StagesInputs(const Job& job) { return EndOf(job.plan.inputs) <= kMaxStagedCopy; }
bool StagesOutputs(const Job& job) { return EndOf(job.plan.outputs) <= kMaxStagedCopy; }

struct CudaGraph final : Graph {
  OwnedGraphExec executable;
};

absl::StatusOr<OwnedGraphExec> Instantiate(const OwnedGraph& graph) {
  OwnedGraphExec executable;
  LANEWAY_RETURN_IF_ERROR(Acquire(
      executable, "cannot instantiate the graph",
      [&](cudaGraphExec_t* made) { return cudaGraphInstantiateWithFlags(made, graph.get(), 0); }));
  return executable;
}

// Without this, a message could wait for the graph's first launch to do it.
absl::Status UploadGraph(const OwnedGraphExec& graph, cudaStream_t stream) {
  cudaError_t result = cudaGraphUpload(graph.get(), stream);
  if (result == cudaSuccess) result = cudaStreamSynchronize(stream);
  return CudaStatus(result, "cannot upload the graph");
}

// While it lives, the launch gates take what this thread launches as work of the gate's lane.
class GatedThread {
 public:
  explicit GatedThread(ThreadGate& gate) {
    LanewayGateThisThread(gate.lane != 0 ? &gate : nullptr);
  }
  GatedThread(const GatedThread&) = delete;
  GatedThread& operator=(const GatedThread&) = delete;
  ~GatedThread() { LanewayGateThisThread(nullptr); }
};

}  // namespace

CudaLane::CudaLane(Lane& lane, const CudaSlots& slots, Rank rank, Role role)
    : lane_(lane),
      slots_(slots),
      rank_(rank),
      gate_{lane.gate(), slots.claims()},
      compute_(lane.NewStream()),
      upload_(StreamForCopies(role, &CudaLane::upload_)),
      download_(StreamForCopies(role, &CudaLane::download_)),
      view_{.size = sizeof view_,
            .name = lane.name().c_str(),
            .device = LANEWAY_CUDA,
            .stream = compute_,
            .sms = lane.sms(),
            .grid_limit = lane.grid_limit(),
            .allocate =
                [](const LanewayLane* view, std::size_t bytes) {
                  return static_cast<CudaLane*>(view->owner)->Allocate(bytes);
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
            .owner = this,
            .yield =
                [](const LanewayLane* view) {
                  auto& self = *static_cast<CudaLane*>(view->owner);
                  // The launch gates space their own better.
                  if (!LanewayWatchesLaunches()) self.Yield(self.compute_);
                },
            .tile_gate = lane.tile_gate(),
            .captures_only = role.captures_only ? 1 : 0,
            .context = role.context} {}

absl::StatusOr<std::unique_ptr<CudaLane>> CudaLane::Make(Lane& lane, const CudaSlots& slots,
                                                         Rank rank, Role role) {
  const Lane::Scope scope(lane);
  std::unique_ptr<CudaLane> made(new CudaLane(lane, slots, rank, role));
  LANEWAY_RETURN_IF_ERROR(Acquire(made->mark_, "cannot make an event", [](cudaEvent_t* event) {
    return cudaEventCreateWithFlags(event, cudaEventDisableTiming);
  }));
  return made;
}

// Hardware queues are few. A capture device only copies in its warm-up, and a second context has
// one batch at a time.
cudaStream_t CudaLane::StreamForCopies(Role role, cudaStream_t CudaLane::* direction) {
  if (role.copies_with != nullptr) return role.copies_with->*direction;
  return role.captures_only || role.context != 0 ? compute_ : lane_.NewStream();
}

absl::Status CudaLane::AddSecondContext() {
  LANEWAY_ASSIGN_OR_RETURN(
      second_context_,
      Make(lane_, slots_, rank_, {.captures_only = view_.captures_only != 0, .context = 1}));
  return absl::OkStatus();
}

absl::Status CudaLane::AddWarmLaunches() {
  const Lane::Scope scope(lane_);
  LANEWAY_ASSIGN_OR_RETURN(const OwnedGraph recorded, Record([this] {
                             return CudaStatus(EmptyBatch(compute_), "an empty batch");
                           }));
  LANEWAY_ASSIGN_OR_RETURN(OwnedGraphExec executable, Instantiate(recorded));
  LANEWAY_RETURN_IF_ERROR(UploadGraph(executable, compute_));
  warm_launches_ = std::make_unique<EmptyGraph>(std::move(executable), compute_);
  return absl::OkStatus();
}

void CudaLane::Occupy(absl::FunctionRef<void()> body) {
  const Lane::Scope scope(lane_);
  body();
}

void CudaLane::Follow(LaneDevice& before) {
  auto& other = static_cast<CudaLane&>(before);
  cudaError_t result = cudaSuccess;
  other.Occupy([&] { result = cudaEventRecord(other.mark_.get(), other.compute_); });
  if (result == cudaSuccess) result = cudaStreamWaitEvent(compute_, other.mark_.get(), 0);
  lost_.Update(CudaStatus(result, "waiting for the batch before"));
}

absl::StatusOr<LaneDevice*> CudaLane::CaptureDevice() try {
  if (!capture_device_) {
    LANEWAY_ASSIGN_OR_RETURN(capture_device_, Make(capture_lane_.emplace(lane_.Sibling()), slots_,
                                                   rank_, {.captures_only = true}));
    if (second_context_) LANEWAY_RETURN_IF_ERROR(capture_device_->AddSecondContext());
  }
  return capture_device_.get();
} catch (const LanesError& error) {
  return absl::InternalError(error.what());
}

void* CudaLane::Allocate(std::size_t bytes) {
  lacked_pool_ = slots_.pool() == nullptr;
  if (lacked_pool_) return nullptr;
  void* memory = nullptr;
  const cudaError_t result =
      cudaMallocFromPoolAsync(&memory, std::max<std::size_t>(bytes, 1), slots_.pool(), compute_);
  return CudaStatus(result, "allocate").ok() ? memory : nullptr;
}

void CudaLane::Yield(cudaStream_t stream) {
  if (!yields_) return;
  rank_.guard->Checkpoint();
  try {
    lane_.Yield(stream);
  } catch (const LanesError& error) {
    lost_.Update(absl::InternalError(error.what()));
  }
}

Feedback& CudaLane::feedback(std::uint32_t slot) { return slots_.at(slot).receipt().feedback; }

BatchView::Memory CudaLane::MemoryOf(const Job& job) {
  const CudaSlots::Buffers& slot = slots_.at(job.slot);
  return {static_cast<std::byte*>(slot.inputs.get()), static_cast<std::byte*>(slot.outputs.get()),
          &feedback(job.slot), slots_.slot_bytes()};
}

absl::Status CudaLane::Open(const Job& job) {
  const CudaSlots::Buffers& slot = slots_.at(job.slot);
  const StageCopy copy{slot.mapped_inputs, slot.inputs.get(),
                       StagesInputs(job) ? EndOf(job.plan.inputs) : 0};
  const StageClear clear{slot.outputs.get(), EndOf(job.plan.outputs)};
  return CudaStatus(OpenBatch(&slot.ledger()->stage, gate_, &slot.receipt().note, copy, clear,
                              view_.sms, compute_),
                    "opening a batch");
}

absl::Status CudaLane::Close(const Job& job) {
  const CudaSlots::Buffers& slot = slots_.at(job.slot);
  const bool staged = StagesOutputs(job);
  const StageCopy copy{slot.outputs.get(), slot.mapped_outputs,
                       staged ? EndOf(job.plan.outputs) : 0};
  std::uint64_t* elapsed_ns = staged ? &slot.receipt().elapsed_ns : &slot.ledger()->elapsed_ns;
  return CudaStatus(CloseBatch(&slot.ledger()->stage, gate_, &slot.receipt().note, copy, elapsed_ns,
                               view_.sms, compute_),
                    "closing a batch");
}

absl::Status CudaLane::Upload(const Job& job) {
  const CudaSlots::Buffers& slot = slots_.at(job.slot);
  cudaError_t result = cudaMemcpyAsync(slot.inputs.get(), slot.host_inputs, EndOf(job.plan.inputs),
                                       cudaMemcpyHostToDevice, upload_);
  if (result == cudaSuccess) result = cudaEventRecord(mark_.get(), upload_);
  if (result == cudaSuccess) result = cudaStreamWaitEvent(compute_, mark_.get(), 0);
  return CudaStatus(result, "uploading a batch");
}

absl::Status CudaLane::Download(const Job& job) {
  const CudaSlots::Buffers& slot = slots_.at(job.slot);
  const auto copy = [this](void* to, const void* from, std::size_t bytes) {
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, download_);
  };
  cudaError_t result = cudaEventRecord(mark_.get(), compute_);
  if (result == cudaSuccess) result = cudaStreamWaitEvent(download_, mark_.get(), 0);
  if (result == cudaSuccess) {
    result = copy(slot.host_outputs, slot.outputs.get(), EndOf(job.plan.outputs));
  }
  if (result == cudaSuccess) {
    result = copy(&slot.receipt().elapsed_ns, &slot.ledger()->elapsed_ns, sizeof(std::uint64_t));
  }
  return CudaStatus(result, "downloading a batch");
}

absl::StatusOr<OwnedGraph> CudaLane::Record(absl::FunctionRef<absl::Status()> work) {
  LANEWAY_RETURN_IF_ERROR(CudaStatus(
      cudaStreamBeginCapture(compute_, cudaStreamCaptureModeThreadLocal), "cannot begin capture"));
  absl::Status status = work();
  OwnedGraph graph;
  status.Update(Acquire(graph, "cannot capture",
                        [&](cudaGraph_t* made) { return cudaStreamEndCapture(compute_, made); }));
  if (!status.ok()) return status;
  return graph;
}

absl::StatusOr<OwnedGraph> CudaLane::SurroundHandlersGraph(const Job& job, const BatchView& view) {
  const absl::StatusOr<void*> captured = job.instance.Capture(view.get());
  const OwnedGraph body(static_cast<cudaGraph_t>(captured.value_or(nullptr)));
  LANEWAY_RETURN_IF_ERROR(view.Verdict(captured.status()));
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

absl::StatusOr<OwnedGraph> CudaLane::CaptureWithGates(const Job& job, int& gates) try {
  const BatchView view(job.instance.model(), job.plan, MemoryOf(job));
  const auto work = [&] {
    LANEWAY_RETURN_IF_ERROR(Open(job));
    LANEWAY_RETURN_IF_ERROR(view.Verdict(job.instance.Enqueue(view.get())));
    return Close(job);
  };
  LANEWAY_ASSIGN_OR_RETURN(OwnedGraph recorded, job.instance.captures_itself()
                                                    ? SurroundHandlersGraph(job, view)
                                                    : Record(work));
  // Timing the kernels would run them in a slot that is in use, so there every kernel gets a gate.
  gates = view_.captures_only != 0
              ? lane_.AddGates(recorded.get())
              : lane_.AddGates(recorded.get(), lane_.TimeKernels(recorded.get(), compute_));
  return recorded;
} catch (const LanesError& error) {
  (void)cudaGetLastError();
  return absl::InternalError(error.what());
}

absl::StatusOr<std::unique_ptr<Graph>> CudaLane::Capture(const Job& job) {
  auto graph = std::make_unique<CudaGraph>();
  graph->in_second_context = view_.context != 0;
  LANEWAY_ASSIGN_OR_RETURN(const OwnedGraph recorded, CaptureWithGates(job, graph->gates));
  // The launch gates add the waits for urgent work in other processes, if there can be any.
  ThreadGate waits{.lane = gate_.gate != nullptr ? GatePage::LaneFor(rank_.index) : 0};
  const GatedThread gated(waits);
  LANEWAY_ASSIGN_OR_RETURN(graph->executable, Instantiate(recorded));
  if (view_.captures_only != 0) LANEWAY_RETURN_IF_ERROR(UploadGraph(graph->executable, compute_));
  return graph;
}

absl::Status CudaLane::RunEagerly(const Job& job) {
  // Even a gate that cannot close ends a stretch, which is how `auto` learns their length.
  ThreadGate gate{
      .lane = gate_.gate != nullptr ? GatePage::LaneFor(rank_.index) : 0,
      .pass = [](void* self, cudaStream_t stream) { static_cast<CudaLane*>(self)->Yield(stream); },
      .owner = this,
      .claims = rank_.claims,
      .piece_ns = LanewayWatchesLaunches() ? job.piece.count() : 0,
      .fenced_sms = lane_.tile_gate() != nullptr ? view_.sms : 0};
  const GatedThread gated(gate);
  yields_ = true;
  lacked_pool_ = false;
  const BatchView view(job.instance.model(), job.plan, MemoryOf(job));
  absl::Status verdict = view.Verdict(job.instance.Enqueue(view.get()));
  yields_ = false;
  cut_operators_.at(job.slot) = gate.cut_operators;
  // The handler itself can only report that memory ran out.
  if (lacked_pool_ && !verdict.ok()) verdict = absl::InternalError(std::string(kNoMemoryPools));
  // A handler that shares this CUDA runtime may have left its own error behind.
  verdict.Update(CudaStatus(cudaGetLastError(), "the handler's launch failed"));
  return verdict;
}

absl::Status CudaLane::Launch(const Job& job, const Graph* graph) {
  const StallGuard::Launching launching(*rank_.guard, rank_.index);
  CudaSlots::Receipt& receipt = slots_.at(job.slot).receipt();
  receipt.note.least_open = job.least_open;
  std::atomic_ref(receipt.elapsed_ns).store(0);
  if (!StagesInputs(job)) lost_.Update(Upload(job));
  absl::Status verdict;
  if (graph != nullptr) {
    cudaGraphExec_t executable = static_cast<const CudaGraph*>(graph)->executable.get();
    cut_operators_.at(job.slot) = 0;
    lost_.Update(CudaStatus(cudaGraphLaunch(executable, compute_), "launching a graph"));
  } else {
    lost_.Update(Open(job));
    verdict = RunEagerly(job);
    lost_.Update(Close(job));
  }
  if (!StagesOutputs(job)) lost_.Update(Download(job));
  next_check_ = Clock::now() + kHealthCheckPeriod;
  return verdict;
}

absl::StatusOr<std::optional<DeviceTimes>> CudaLane::Poll(std::uint32_t slot) {
  LANEWAY_RETURN_IF_ERROR(lost_);
  CudaSlots::Receipt& receipt = slots_.at(slot).receipt();
  if (const std::uint64_t elapsed_ns = std::atomic_ref(receipt.elapsed_ns); elapsed_ns != 0) {
    rank_.guard->FinishedBatch(rank_.index, Duration(elapsed_ns));
    return DeviceTimes{.compute = Duration(elapsed_ns),
                       .paused = Duration(receipt.note.paused_ns),
                       .longest_stretch = Duration(receipt.note.longest_stretch_ns),
                       .moving = Duration(elapsed_ns - receipt.note.model_ns),
                       .cut_operators = cut_operators_.at(slot)};
  }
  // After a fault the receipt never comes.
  if (const TimePoint now = Clock::now(); now >= next_check_) {
    next_check_ = now + kHealthCheckPeriod;
    const cudaError_t health = cudaStreamQuery(compute_);
    if (health != cudaErrorNotReady) LANEWAY_RETURN_IF_ERROR(CudaStatus(health, "the GPU faulted"));
  }
  return std::nullopt;
}

}  // namespace laneway

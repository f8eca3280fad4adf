// The worker captures Enqueue itself. A graph of the handler's own would become a child graph,
// which may not hold the memory nodes that cuBLAS records when it has no workspace.
//
// A session's scratch memory comes from its own arena, which never shrinks. Its graphs and its
// eager runs can share that memory, since the lane's stream runs them one at a time.
#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "gpu/handlers/onnx/contained.h"
#include "gpu/handlers/onnx/devices.h"
#include "gpu/handlers/onnx/host_copies.h"
#include "gpu/handlers/onnx/index_check.h"
#include "gpu/handlers/onnx/kernels.h"
#include "gpu/handlers/onnx/lengths.h"
#include "gpu/handlers/refuse.h"
#include "gpu/lanes/driver.h"
#include "laneway/cuda.hpp"

namespace laneway::onnx {
namespace {

// ONNX Runtime releases the pinned memory that its operators borrow only in a run that waits.
constexpr std::uint64_t kRunsBetweenWaits = 256;

CUcontext CurrentContext() {
  CUcontext context = nullptr;
  LANEWAY_DRIVER(cuCtxGetCurrent, &context);
  return context;
}

// Puts back the lane's context. set_device.cc keeps it current, but ONNX Runtime can also set a
// context through the driver.
class KeepContext {
 public:
  KeepContext() = default;
  KeepContext(const KeepContext&) = delete;
  KeepContext& operator=(const KeepContext&) = delete;
  ~KeepContext() { LANEWAY_DRIVER(cuCtxSetCurrent, context_); }

  [[nodiscard]] bool IsCurrent() const { return CurrentContext() == context_; }

 private:
  CUcontext context_ = CurrentContext();
};

// RunContained, in the caller's context. A green context may be current to only one thread at a
// time, so the caller leaves it meanwhile.
bool RunContainedInContext(const std::function<void()>& work) {
  const auto enter = [](CUcontext context) { return LANEWAY_DRIVER(cuCtxPushCurrent, context); };
  const auto leave = [](CUcontext context) { return LANEWAY_DRIVER(cuCtxPopCurrent, &context); };
  CUcontext context = CurrentContext();
  Require(leave(context), "cannot leave the lane's context");
  const absl::Cleanup come_back = [&] { enter(context); };
  return RunContained([&] {
    Require(enter(context), "cannot enter the lane's context");
    const absl::Cleanup give_back = [&] { leave(context); };
    work();
  });
}

class CudaLane final : public OnnxLane {
 public:
  CudaLane(const LanewayLane& lane, const Network& network, const Ports& ports, const GpuPlan& plan)
      : lane_(lane),
        network_(network),
        ports_(ports),
        plan_(plan),
        fetches_(ports.Fetches(network.device_memory())) {
    if (!plan.host_waits) host_copies_.emplace();
    OpenSession();
  }

  ~CudaLane() override {
    const KeepContext context;
    session_.reset();
  }

  void Run(const Batch& batch) override {
    cudaStreamCaptureStatus status{};
    cudaGraph_t graph = nullptr;
    CheckCuda(cudaStreamGetCaptureInfo(StreamOf(lane_), &status, nullptr, &graph),
              "cannot examine the lane's stream");
    const std::vector<Feed> feeds = FeedsOf(batch);
    const std::vector<Value> results = status == cudaStreamCaptureStatusNone
                                           ? RunEagerly(batch, feeds)
                                           : Record(batch, feeds, graph);
    for (std::size_t i = 0; i < ports_.outputs.size(); ++i) {
      if (results[i]) Deliver(batch, i, results[i].get());
    }
  }

 private:
  void OpenSession() {
    const KeepContext context;
    Session session = network_.Open(network_.SessionOptions(1, lane_.stream));
    if (!context.IsCurrent()) {
      throw HandlerError(LANEWAY_FAILED,
                         "ONNX Runtime left the lane's fence. A library that the worker loaded "
                         "earlier, as through LD_PRELOAD, may define cudaSetDevice");
    }
    session_ = std::make_unique<Session>(std::move(session));
  }

  void Wait() const { CheckCuda(cudaStreamSynchronize(StreamOf(lane_)), "the GPU faulted"); }

  [[nodiscard]] std::vector<Feed> FeedsOf(const Batch& batch) const {
    return ports_.Feeds(batch, network_.device_memory(),
                        [this](const TensorView& input, const Dims& dims) {
                          return UnpackText(Download(input), dims);
                        });
  }

  [[nodiscard]] std::string Download(const TensorView& input) const {
    std::string bytes(input.bytes(), '\0');
    CheckCuda(cudaMemcpyAsync(bytes.data(), input.data(), bytes.size(), cudaMemcpyDeviceToHost,
                              StreamOf(lane_)),
              "cannot read an input");
    Wait();
    return bytes;
  }

  std::vector<Value> RunEagerly(const Batch& batch, const std::vector<Feed>& feeds) {
    if (!session_) OpenSession();
    // ONNX Runtime moves an input to the host with a copy that does not follow the stream.
    if (plan_.host_waits) Wait();
    const KeepContext context;
    const RefusalScope refusals(batch.refused(), plan_.index_refusals);
    std::vector<Value> results =
        RunPastStaleError(feeds, plan_.host_waits || ++runs_ % kRunsBetweenWaits == 0);
    warm_ = true;
    return results;
  }

  // cuDNN keeps a failed launch's error until the thread's next call fails on it, and has no call
  // that clears it. So a failure may be an earlier message's, and only a second run can tell.
  [[nodiscard]] std::vector<Value> RunPastStaleError(const std::vector<Feed>& feeds,
                                                     bool waits) const {
    try {
      return session_->Run(feeds, fetches_, waits);
    } catch (const HandlerError& first) {
      if (first.status() != LANEWAY_FAILED) throw;
      try {
        return session_->Run(feeds, fetches_, waits);
      } catch (const HandlerError&) {
        throw HandlerError(first.status(), first.what());  // The second may be the stale one.
      }
    }
  }

  // The run has a thread of its own, on which an abort is survived. That thread is not the one that
  // began the capture, so the arena may also grow there.
  std::vector<Value> Record(const Batch& batch, const std::vector<Feed>& feeds, cudaGraph_t graph) {
    if (aborted_) Refuse("ONNX Runtime aborted an earlier capture");
    // What operators set up on first use would be recorded, and not done.
    if (!warm_) Refuse("the model has not run on this stream, since its warm-up failed");
    std::vector<Fetch> fetches = fetches_;
    for (const std::string& name : network_.host_constants()) {
      fetches.push_back({name.c_str(), HostMemory()});
    }
    std::vector<Value> results;
    aborted_ = !RunContainedInContext([&] {
      const RefusalScope refusals(batch.refused(), plan_.index_refusals);
      results = session_->Run(feeds, fetches, /*waits=*/false);
    });
    if (aborted_) {
      // It is left as it is for ever. Earlier graphs still compute in its memory.
      [[maybe_unused]] const Session* abandoned = session_.release();
      Refuse("ONNX Runtime aborted");
    }

    std::vector<std::string_view> intact;
    for (const Value& added : std::span(results).subspan(fetches_.size())) {
      intact.emplace_back(static_cast<const char*>(DataOf(added.get())), BytesOf(added.get()));
    }
    // A failed call may have ended the capture, and its graph with it.
    cudaStreamCaptureStatus status{};
    CheckCuda(cudaStreamIsCapturing(StreamOf(lane_), &status), "cannot examine the lane's stream");
    if (status != cudaStreamCaptureStatusActive) Refuse("a node did what a graph cannot");
    host_copies_.value().Freeze(graph, intact);
    CheckForeseen(batch, results);
    return results;
  }

  // A graph also serves smaller batches, whose outputs are cut back to their bounds.
  void CheckForeseen(const Batch& batch, const std::vector<Value>& results) const {
    const auto foreseen = [](std::int64_t size, std::int64_t cut) {
      return cut == size || cut == kUncut;
    };
    for (std::size_t i = 0; i < ports_.outputs.size(); ++i) {
      if (results[i] && !std::ranges::equal(DimsOf(results[i].get()),
                                            DimsOf(batch.output(i).shape()), foreseen)) {
        Refuse("the shape of output ", Quote(ports_.outputs[i].name), " cannot be foreseen");
      }
    }
  }

  void Deliver(const Batch& batch, std::size_t output, OrtValue* result) const {
    const Port& port = ports_.outputs[output];
    if (!port.IsFetchedToHost()) {
      const std::size_t bytes = BytesOf(result);
      CopyOnLane(lane_, ports_.Place(batch, output, DimsOf(result), bytes), DataOf(result), bytes);
      return;
    }
    const bool is_text = port.type == LANEWAY_BYTES;
    const std::string text = is_text ? PackText(result) : "";
    const std::string_view bytes =
        is_text ? text : std::string_view(static_cast<char*>(DataOf(result)), BytesOf(result));
    CheckCuda(cudaMemcpyAsync(ports_.Place(batch, output, DimsOf(result), bytes.size()),
                              bytes.data(), bytes.size(), cudaMemcpyHostToDevice, StreamOf(lane_)),
              "cannot write an output");
    Wait();
  }

  const LanewayLane& lane_;
  const Network& network_;
  const Ports& ports_;
  const GpuPlan& plan_;
  std::vector<Fetch> fetches_;
  std::optional<HostCopies> host_copies_;
  std::unique_ptr<Session> session_;  // Null from an abort until the next eager batch.
  std::uint64_t runs_ = 0;
  bool warm_ = false;
  bool aborted_ = false;
};

}  // namespace

std::unique_ptr<OnnxLane> MakeCudaLane(const LanewayLane& lane, const Network& network,
                                       const Ports& ports, const GpuPlan& plan) {
  return std::make_unique<CudaLane>(lane, network, ports, plan);
}

std::shared_ptr<void> CopyToGpu(std::span<const std::byte> bytes) {
  std::shared_ptr<void> copy = MakeDeviceArray<std::byte>(bytes.size());
  CheckCuda(cudaMemcpy(copy.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice),
            "cannot upload the weights");
  // A copy from pageable memory may return before it has arrived.
  CheckCuda(cudaStreamSynchronize(nullptr), "cannot upload the weights");
  return copy;
}

}  // namespace laneway::onnx

// libtorch's guards call cudaSetDevice only to change device, so a lane's green context stays
// current through everything here.
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <map>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "gpu/handlers/torch/devices.h"
#include "gpu/handlers/torch/eager_attention.h"
#include "gpu/handlers/torch/errors.h"
#include "laneway/cuda.hpp"

// From the OpenMP runtime that PyTorch brings, without its header.
extern "C" void omp_set_num_threads(int count);  // NOLINT(readability-identifier-naming)

namespace laneway::pytorch {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

// The memory that the graphs of one execution context compute in. They run one at a time and leave
// nothing there, so all of the lane's models share it.
class GraphPool {
 public:
  explicit GraphPool(c10::DeviceIndex device) : device_(device) {}
  GraphPool(const GraphPool&) = delete;
  GraphPool& operator=(const GraphPool&) = delete;
  ~GraphPool() {
    for (; uses_ > 0; --uses_) {
      allocator::releasePool(device_, id_);
      at::getHostAllocator(at::kCUDA)->release_pool(id_);
    }
  }

  static std::shared_ptr<GraphPool> OfThisThread(c10::DeviceIndex device, int context) {
    thread_local std::map<int, std::weak_ptr<GraphPool>> pools;
    std::weak_ptr<GraphPool>& shared = pools[context];
    std::shared_ptr<GraphPool> pool = shared.lock();
    if (!pool) shared = pool = std::make_shared<GraphPool>(device);
    return pool;
  }

  [[nodiscard]] std::size_t ReservedBytes() const {
    std::size_t bytes = 0;
    if (uses_ == 0) return bytes;
    for (const auto& segment : allocator::snapshot(id_, /*include_traces=*/false).segments) {
      bytes += segment.total_size;
    }
    return bytes;
  }

  // From Enter to Leave, what this thread allocates comes from the pool.
  void Enter() {
    const auto here = [thread = std::this_thread::get_id()](auto /*stream*/) {
      return std::this_thread::get_id() == thread;
    };
    allocator::beginAllocateToPool(device_, id_, here);
    at::getHostAllocator(at::kCUDA)->begin_allocate_to_pool(id_, here);
    ++uses_;
  }
  void Leave() {
    allocator::endAllocateToPool(device_, id_);
    at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(id_);
  }

 private:
  c10::DeviceIndex device_;
  c10::MempoolId_t id_ = at::cuda::graph_pool_handle();
  int uses_ = 0;
};

// libtorch has one carve-out for all threads, so it is set only while no other lane is in libtorch.
std::shared_mutex carveout_mutex;

class CudaLane final : public TorchLane {
 public:
  CudaLane(const LanewayLane& lane, c10::DeviceIndex device)
      : stream_(c10::cuda::getStreamFromExternal(StreamOf(lane), device)),
        pool_(GraphPool::OfThisThread(device, lane.context)),
        captures_only_(lane.captures_only != 0) {
    const int sms = lane.grid_limit > 0 ? lane.grid_limit : lane.sms;
    const int spare = at::cuda::getDeviceProperties(device)->multiProcessorCount - sms;
    if (spare == 0) return;
    carveout_ = spare;
    sm_target_ = sms;
  }

  void Run(const Work& work) override {
    const std::shared_lock lock(carveout_mutex);
    const c10::cuda::CUDAStreamGuard guard(stream_);
    const EagerAttentionScope attention(!captures_only_);
    AimBlas();
    // Else libtorch would report this message's failed launch again with the next message.
    const auto clear = c10::make_scope_exit([] { (void)cudaGetLastError(); });
    work();
  }

  void* Capture(const Work& rehearsal, const Work& work) override {
    if (captures_only_) return CaptureWhileServing(work);
    const std::unique_lock lock(carveout_mutex);
    const c10::cuda::CUDAStreamGuard guard(stream_);
    AimBlas();
    if (carveout_) at::globalContext()._setSMCarveout_EXPERIMENTAL(carveout_);
    const auto restore = c10::make_scope_exit([this] {
      if (carveout_) at::globalContext()._setSMCarveout_EXPERIMENTAL(std::nullopt);
      (void)cudaGetLastError();
    });
    rehearsal();  // The carve-out may choose kernels that the worker's warm-up did not load.
    CheckCuda(cudaStreamSynchronize(stream_), "warming up");
    return Record(work);
  }

 private:
  // It takes no carve-out, since setting one would stop the other lanes.
  cudaGraph_t CaptureWhileServing(const Work& work) {
    // A pool never shrinks, and each shape larger than the last adds to it.
    constexpr std::size_t kMemoryShare = 8;
    const std::size_t limit =
        at::cuda::getDeviceProperties(stream_.device_index())->totalGlobalMem / kMemoryShare;
    if (pool_->ReservedBytes() > limit) {
      throw HandlerError(LANEWAY_TOO_LARGE,
                         "the lane's cached graphs already hold an eighth of the device's memory");
    }
    cudaGraph_t graph = nullptr;
    Run([&] { graph = Record(work); });
    return graph;
  }

  // The handle is this thread's, and shared by the lane's settings. cuBLASLt takes no target from
  // it, hence the carve-out too.
  void AimBlas() const {
    const cublasStatus_t status =
        cublasSetSmCountTarget(at::cuda::getCurrentCUDABlasHandle(), sm_target_);
    if (status == CUBLAS_STATUS_SUCCESS) return;
    throw HandlerError(LANEWAY_FAILED,
                       Cat("cublasSetSmCountTarget: ", cublasGetStatusString(status)));
  }

  // Not at::cuda::CUDAGraph: a failure leaves its allocator and generator in capture mode, and the
  // random numbers in its graphs advance only when it replays them itself. Here a model that draws
  // random numbers fails to capture, and so runs eagerly.
  cudaGraph_t Record(const Work& work) {
    pool_->Enter();
    const auto leave = c10::make_scope_exit([this] { pool_->Leave(); });
    CheckCuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
              "cannot begin capture");
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(stream_, &graph) == cudaSuccess) (void)cudaGraphDestroy(graph);
      throw;
    }
    CheckCuda(cudaStreamEndCapture(stream_, &graph), "cannot end capture");
    return graph;
  }

  c10::cuda::CUDAStream stream_;
  std::shared_ptr<GraphPool> pool_;
  bool captures_only_;
  std::optional<std::int32_t> carveout_;
  int sm_target_ = 0;  // 0 for all of them.
};

}  // namespace

std::unique_ptr<TorchLane> MakeCudaLane(const LanewayLane& lane, c10::Device device) {
  return std::make_unique<CudaLane>(lane, device.index());
}

c10::Device OpenCuda(int index) {
  // Loading rearranges weights on the host. A pool with a thread for every core would hold up the
  // pollers meanwhile. libtorch's own setter would limit the lanes' threads too, and its first use
  // on a thread would undo this one.
  at::get_num_threads();
  omp_set_num_threads(1);
  at::globalContext().lazyInitDevice(at::kCUDA);
  const c10::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(index));
  // The first call records the device's SMs, and must not see those of a green context.
  at::cuda::getDeviceProperties(device.index());
  return device;
}

std::string CudaCapability(c10::Device device) {
  const cudaDeviceProp* card = at::cuda::getDeviceProperties(device.index());
  return Cat(card->major, card->minor);
}

void FinishCudaLoad() {
  CheckCuda(cudaDeviceSynchronize(), "the model faulted");
  allocator::emptyCache();
}

}  // namespace laneway::pytorch

#include <ATen/Parallel.h>
#include <sched.h>

#include "gpu/handlers/torch/devices.h"

// From the OpenMP runtime that PyTorch brings, without its header.
extern "C" int omp_pause_resource_all(int kind);  // NOLINT(readability-identifier-naming)

namespace laneway::pytorch {
namespace {

constexpr int kSoftPause = 1;

class CpuLane final : public TorchLane {
 public:
  explicit CpuLane(const LanewayLane& lane) {
    // The count is this thread's own, but its first use would take the one that any thread set
    // last.
    at::get_num_threads();
    at::set_num_threads(lane.sms);
  }

  void Run(const Work& work) override {
    // OpenMP's helpers inherit this thread's priority and cores, which the worker lowers after the
    // warm-up has made them. Pausing ends them, so that they are made again.
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    const int policy = sched_getscheduler(0);
    if (policy != policy_ || !CPU_EQUAL(&cores, &cores_)) omp_pause_resource_all(kSoftPause);
    policy_ = policy;
    cores_ = cores;
    work();
  }

  void* Capture(const Work& /*rehearsal*/, const Work& /*work*/) override {
    throw HandlerError(LANEWAY_FAILED, "the cpu device has no graphs");
  }

 private:
  int policy_ = SCHED_OTHER;
  cpu_set_t cores_{};
};

}  // namespace

std::unique_ptr<TorchLane> MakeCpuLane(const LanewayLane& lane) {
  return std::make_unique<CpuLane>(lane);
}

}  // namespace laneway::pytorch

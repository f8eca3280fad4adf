#include "core/status.h"
#include "core/text.h"
#include "gpu/worker/cuda/cuda_lane.h"
#include "gpu/worker/device.h"
#include "laneway/lanes.h"

namespace laneway {
namespace {

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const LanesOptions& options) : lanes_(options) {}

  absl::Status Prepare(const WorkerSetup& setup, const Channel& channel) {
    const int index = setup.device.index;
    cudaDeviceProp card{};
    LANEWAY_RETURN_IF_ERROR(
        CudaStatus(cudaGetDeviceProperties(&card, index), "cannot see the GPU"));
    const cudaError_t loads = CheckKernelsLoad();
    LANEWAY_RETURN_IF_ERROR(
        CudaStatus(loads, loads != cudaErrorNoKernelImageForDevice
                              ? "cannot load kernels"
                              : Cat("this build cannot run on the ", card.name, " (sm_", card.major,
                                    card.minor, "); `make CUDA_ARCH=native` builds for it")));
    report_ = {.kind = DeviceKind::kCuda,
               .index = index,
               .name = card.name,
               .sms = lanes_.device_sms(),
               .memory = card.totalGlobalMem,
               .isolation = lanes_.isolation(),
               .notes = lanes_.notes()};
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      auto lane = CudaLane::Make(lanes_.at(i), index, channel, i);
      LANEWAY_RETURN_IF_ERROR(WithContext(lane.status(), setup.lanes[i].origin));
      prepared_.push_back(*std::move(lane));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] const DeviceReport& report() const override { return report_; }
  LaneDevice& lane(std::size_t index) override { return *prepared_.at(index); }

  [[nodiscard]] std::uint64_t MemoryUsed() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    return cudaMemGetInfo(&free, &total) == cudaSuccess ? total - free : 0;
  }

 private:
  Lanes lanes_;
  DeviceReport report_;
  std::vector<std::unique_ptr<CudaLane>> prepared_;
};

}  // namespace

std::optional<std::string> WhyNoCudaDevice() { return WhyNoCuda(); }

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const WorkerSetup& setup,
                                                       const Channel& channel) {
  LanesOptions options{.lanes = {}, .isolation = setup.isolation, .device = setup.device.index};
  for (const LaneSetup& lane : setup.lanes) options.lanes.push_back({lane.name, lane.share});
  try {
    auto device = std::make_unique<CudaDevice>(options);
    LANEWAY_RETURN_IF_ERROR(device->Prepare(setup, channel));
    return device;
  } catch (const LanesError& error) {
    const std::string context = error.lane() ? setup.lanes[*error.lane()].origin + ".gpu_share"
                                             : Cat("device cuda:", setup.device.index);
    return absl::FailedPreconditionError(Cat(context, ": ", error.what()));
  }
}

}  // namespace laneway

#include <deque>

#include "core/base/isolation_plan.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "gpu/launch_gates/launch_gates.h"
#include "gpu/worker/cuda/cuda_lane.h"
#include "gpu/worker/device.h"
#include "laneway/lanes.h"

namespace laneway {
namespace {

// cudaDevAttrMpsEnabled, which toolkits before 12.3 do not name.
constexpr int kMpsEnabled = 133;

// 0 if the driver does not know it.
int AttributeOf(int device, int attribute) {
  int value = 0;
  const cudaError_t result =
      cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(attribute), device);
  return CudaStatus(result, "").ok() ? value : 0;
}

bool IsExclusive(int device) {
  return AttributeOf(device, cudaDevAttrComputeMode) == cudaComputeModeExclusiveProcess;
}

std::string PciBusId(int device) {
  std::array<char, 32> id{};
  (void)cudaDeviceGetPCIBusId(id.data(), id.size(), device);
  return id.data();
}

class CudaDevice final : public Device {
 public:
  CudaDevice(const WorkerSetup& setup, const Channel& channel, const GateSignal& gates)
      : guard_(gates, channel.header().disturbances, LanewayDrainThisThread) {
    const IsolationPlan plan = PlanOf(setup.isolation);
    const bool pooled = plan.workers_per_lane();
    LanesOptions options{.lanes = {},
                         .isolation = pooled ? Isolation::kStreams : setup.isolation,
                         .device = setup.device.index};
    for (const LaneSetup& lane : setup.lanes) {
      options.lanes.push_back({lane.name, pooled ? std::nullopt : lane.share});
    }
    if (plan.automatic()) {
      const Lanes confined(options);
      report_.notes = confined.notes();
      options.isolation = WithGates(confined.isolation());
      DivideForAuto(options);
    } else {
      report_.notes = divisions_.emplace_back(options).notes();
      for (std::size_t i = 0; i < options.lanes.size(); ++i) places_.push_back({&usual().at(i)});
    }
  }

  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override { LanewayWatchStalls(nullptr); }

  absl::Status Prepare(const WorkerSetup& setup, const Channel& channel, const GateSignal& gates) {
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
               .sms = usual().device_sms(),
               .memory = card.totalGlobalMem,
               .isolation = PlanOf(setup.isolation).workers_per_lane() ? setup.isolation
                                                                       : usual().isolation(),
               .mps = AttributeOf(index, kMpsEnabled) != 0,
               .exclusive = IsExclusive(index),
               .pci_bus_id = PciBusId(index),
               .notes = std::move(report_.notes)};
    LANEWAY_ASSIGN_OR_RETURN(gates_, PinnedMemory::Pin(gates.memory(), "the gate signal"));
    if (AttributeOf(index, cudaDevAttrMemoryPoolsSupported) == 0) {
      report_.notes.emplace_back(kNoMemoryPools);
    }
    prepared_.resize(places_.size());
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const CudaSlots* slots = nullptr;
      if (setup.lanes[i].served) {
        LANEWAY_RETURN_IF_ERROR(WithContext(PrepareLane(channel, gates, i), setup.lanes[i].origin));
        slots = slots_.back().get();
      }
      guard_.AddLane([slots] { return slots != nullptr ? slots->Unfinished() : 0; });
    }
    return absl::OkStatus();
  }

  [[nodiscard]] const DeviceReport& report() const override { return report_; }
  Placements placements(std::size_t lane) override { return prepared_.at(lane); }

  std::vector<std::string> StartLaunchGates() override {
    if (!has_gates_) return {};
    if (const char* cause = LanewayWatchLaunches()) {
      return {
          Cat("models that run eagerly pause only where they yield, no operator is cut, and a "
              "kernel's first use can stall every lane: ",
              cause)};
    }
    LanewayWatchStalls(&guard_);
    if (const char* limit = LanewayCutTorchOperators()) return {limit};
    return {};
  }

  [[nodiscard]] std::uint64_t MemoryUsed() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    return cudaMemGetInfo(&free, &total) == cudaSuccess ? total - free : 0;
  }

 private:
  Lanes& usual() { return divisions_.front(); }

  // A lane with no share gets its other placements too: see `Placement`.
  void DivideForAuto(LanesOptions options) {
    divisions_.emplace_back(options);
    const bool fenced = options.isolation == Isolation::kFenceGate;
    Lanes& whole = divisions_.emplace_back(LanesOptions{
        .lanes = options.lanes, .isolation = Isolation::kGate, .device = options.device});
    Lanes& clamped = divisions_.emplace_back(LanesOptions{
        .lanes = options.lanes, .isolation = Isolation::kClampGate, .device = options.device});
    bool leaves_room = options.lanes.size() > 1;
    for (std::size_t i = 0; i < options.lanes.size(); ++i) {
      places_.push_back({&usual().at(i)});
      if (i == 0) continue;
      if (!options.lanes[i].share) places_[i].push_back(&whole.at(i));
      if (!options.lanes[i].share && fenced) places_[i].push_back(&clamped.at(i));
      leaves_room = leaves_room && usual().at(i).sms() < usual().device_sms();
    }
    if (!fenced || !leaves_room || options.lanes[0].share) return;
    options.lanes[0].apart = true;
    options.isolation = Isolation::kFence;
    try {
      places_[0].push_back(&divisions_.emplace_back(options).at(0));
    } catch (const LanesError& error) {
      report_.notes.push_back(Cat("auto cannot keep the first lane apart: ", error.what()));
    }
  }

  absl::Status PrepareLane(const Channel& channel, const GateSignal& gates, std::size_t lane) {
    const auto* claims = reinterpret_cast<std::uint32_t*>(gates_.Mapped(&gates.claims(lane)));
    LANEWAY_ASSIGN_OR_RETURN(slots_.emplace_back(),
                             CudaSlots::Make(report_.index, channel, lane, claims));
    has_gates_ = has_gates_ || usual().at(lane).gate() != nullptr;
    for (Lane* place : places_[lane]) {
      // Hardware queues are few, and the clamp is in the same CUDA context as the whole device.
      const bool clamp = prepared_[lane].size() == static_cast<std::size_t>(Placement::kClamp);
      const CudaLane::Role role{
          .copies_with = clamp ? static_cast<CudaLane*>(prepared_[lane].back().get()) : nullptr};
      LANEWAY_ASSIGN_OR_RETURN(
          std::unique_ptr<CudaLane> made,
          CudaLane::Make(*place, *slots_.back(), {lane, &gates.claims(lane), &guard_}, role));
      // Under `none`, the first lane's stream is every lane's.
      const bool is_fast_path =
          lane == 0 && prepared_[lane].empty() && usual().isolation() != Isolation::kNone;
      // Kept apart, the first lane has too few SMs for two batches. Under a clamp, two would take
      // twice its share.
      if (is_fast_path && place->grid_limit() == 0)
        LANEWAY_RETURN_IF_ERROR(made->AddSecondContext());
      // An MPS client must have nothing in flight when it ends.
      const absl::Status warm =
          is_fast_path && !report_.mps ? made->AddWarmLaunches() : absl::OkStatus();
      if (!warm.ok())
        report_.notes.push_back(Cat("light traffic will be slower: ", warm.message()));
      prepared_[lane].push_back(std::move(made));
    }
    return absl::OkStatus();
  }

  StallGuard guard_;
  PinnedMemory gates_;
  bool has_gates_ = false;                  // In any lane that it serves.
  std::deque<Lanes> divisions_;             // The usual one first.
  std::vector<std::vector<Lane*>> places_;  // By lane, and then by placement.
  DeviceReport report_;
  std::vector<std::unique_ptr<CudaSlots>> slots_;
  std::vector<std::vector<std::unique_ptr<LaneDevice>>> prepared_;
};

}  // namespace

std::optional<std::string> WhyNoCudaDevice() { return WhyNoCuda(); }

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const WorkerSetup& setup,
                                                       const Channel& channel,
                                                       const GateSignal& gates) {
  try {
    auto device = std::make_unique<CudaDevice>(setup, channel, gates);
    LANEWAY_RETURN_IF_ERROR(device->Prepare(setup, channel, gates));
    return device;
  } catch (const LanesError& error) {
    const std::string context = error.lane() ? setup.lanes[*error.lane()].origin + ".gpu_share"
                                             : Cat("device cuda:", setup.device.index);
    const bool taken = !error.lane() && IsExclusive(setup.device.index);
    return absl::FailedPreconditionError(
        Cat(context, ": ", error.what(),
            taken ? "; it is in EXCLUSIVE_PROCESS mode, and another process may have it" : ""));
  }
}

}  // namespace laneway

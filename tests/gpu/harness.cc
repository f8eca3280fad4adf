#include "tests/gpu/harness.h"

#include <iostream>
#include <thread>

#include "core/base/process.h"
#include "core/base/status.h"
#include "core/ipc/batch.h"
#include "gpu/worker/worker.h"

namespace laneway::test {
namespace {

constexpr std::uint64_t kHarnessSlotBytes = std::uint64_t{16} << 20U;

class WorkerHarness final : public Harness {
 public:
  explicit WorkerHarness(Channel channel) : channel_(std::move(channel)) {}

  absl::Status Start(const Options& options) {
    const WorkerSetup setup{.device = {options.device},
                            .isolation = options.isolation,
                            .slot_bytes = kHarnessSlotBytes,
                            .lanes = {{"fast", {}, "fast"}, {"bulk", options.share, "bulk"}},
                            .models = {{options.model, "model"}}};
    const auto on_fault = [](const absl::Status& fault) {
      std::cerr << fault << '\n';
      std::abort();
    };
    const auto handlers = ExecutablePath().parent_path() / "../../lib/laneway";
    LANEWAY_ASSIGN_OR_RETURN(worker_, Worker::Start({setup, handlers, on_fault}, channel_, gates_));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<HostTensor>> Run(const std::vector<HostTensor>& inputs) override {
    LANEWAY_RETURN_IF_ERROR(Begin(inputs));
    return AwaitNext();
  }

  absl::Status Begin(const std::vector<HostTensor>& inputs) override {
    return Submit(cursors_.at(lane_) % kSlotsPerContext, inputs);
  }

  absl::StatusOr<std::vector<HostTensor>> AwaitNext() override {
    const SlotRing& completed = channel_.mailbox(lane_).completed;
    while (completed.written() == cursors_.at(lane_)) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    const Slot slot = channel_.slot(lane_, completed.Pop(cursors_.at(lane_)).value_or(0));
    times_ = slot.result.times;
    LANEWAY_ASSIGN_OR_RETURN(const Tensors outputs, ReadOutputs(slot, model().outputs));
    std::vector<HostTensor> copies;
    for (const TensorData& output : outputs)
      copies.push_back({output.shape, std::string(output.data)});
    return copies;
  }

  absl::StatusOr<std::vector<HostTensor>> RunTogether(const HostTensor& first,
                                                      const HostTensor& second) override {
    LANEWAY_RETURN_IF_ERROR(Submit(0, {first}));
    LANEWAY_RETURN_IF_ERROR(Submit(1, {second}));
    LANEWAY_ASSIGN_OR_RETURN(const std::vector<HostTensor> earlier, AwaitNext());
    LANEWAY_ASSIGN_OR_RETURN(const std::vector<HostTensor> later, AwaitNext());
    return std::vector{earlier[0], later[0]};
  }

  void Use(std::size_t lane, const BatchSetting& setting, bool claimed) override {
    lane_ = lane;
    setting_ = setting;
    gates_.claims(lane) = claimed ? 1 : 0;
  }

  [[nodiscard]] Duration compute_time() const override { return times_.compute; }
  [[nodiscard]] Duration paused_time() const override { return times_.paused; }
  [[nodiscard]] const ModelReport& model() const override { return worker_->report().models[0]; }
  [[nodiscard]] const LaneReport& lane() const override { return worker_->report().lanes[lane_]; }

 private:
  absl::Status Submit(std::uint32_t index, const std::vector<HostTensor>& inputs) {
    Inputs message;
    for (const HostTensor& input : inputs) message.push_back({input.shape, absl::Cord(input.data)});
    if (TotalBytes(message) > kHarnessSlotBytes) return absl::OutOfRangeError("too large to test");
    const Slot slot = channel_.slot(lane_, index);
    WriteBatch(slot, 0, std::array{&std::as_const(message)});
    slot.request.setting = setting_;
    channel_.mailbox(lane_).submitted.Push(index);
    channel_.mailbox(lane_).bell.Ring();
    return absl::OkStatus();
  }

  Channel channel_;
  GateSignal gates_ = GateSignal::Create().value();
  std::unique_ptr<Worker> worker_;
  std::size_t lane_ = 1;
  BatchSetting setting_;
  std::array<std::uint32_t, 2> cursors_{};
  DeviceTimes times_;
};

}  // namespace

std::optional<std::string> WhyNoGpu() { return WhyNoCudaDevice(); }

absl::StatusOr<std::unique_ptr<Harness>> Harness::Load(const Options& options) {
  LANEWAY_ASSIGN_OR_RETURN(Channel channel, Channel::Create(2, kHarnessSlotBytes));
  auto harness = std::make_unique<WorkerHarness>(std::move(channel));
  LANEWAY_RETURN_IF_ERROR(harness->Start(options));
  return harness;
}

}  // namespace laneway::test

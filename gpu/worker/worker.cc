#include "gpu/worker/worker.h"

#include <future>

#include "core/process.h"
#include "core/status.h"
#include "core/text.h"
#include "gpu/worker/executor.h"
#include "gpu/worker/lane_loop.h"

namespace laneway {

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(Options options, const Channel& channel) {
  std::unique_ptr<Worker> worker(new Worker(std::move(options), channel));
  LANEWAY_RETURN_IF_ERROR(worker->OpenDevice());
  LANEWAY_RETURN_IF_ERROR(worker->LoadModels());
  // One at a time: the most urgent lane gets its memory first, and no capture meets other work.
  for (std::size_t lane = 0; lane < worker->options_.setup.lanes.size(); ++lane) {
    LANEWAY_RETURN_IF_ERROR(worker->StartLane(lane));
  }
  worker->PublishMemoryUse();
  return worker;
}

void Worker::PublishMemoryUse() const {
  channel_.header().device_memory_used = device_->MemoryUsed();
}

absl::Status Worker::OpenDevice() {
  const WorkerSetup& setup = options_.setup;
  const std::optional<std::string> no_gpu =
      setup.device.kind == DeviceKind::kAuto ? WhyNoCudaDevice() : std::nullopt;
  const bool cpu = setup.device.kind == DeviceKind::kCpu || no_gpu;
  LANEWAY_ASSIGN_OR_RETURN(device_,
                           cpu ? OpenCpuDevice(setup, channel_) : OpenCudaDevice(setup, channel_));
  report_.device = device_->report();
  if (no_gpu) report_.device.notes.push_back("device auto chose the CPU, since " + *no_gpu);
  return absl::OkStatus();
}

absl::Status Worker::LoadModels() {
  for (const ModelSetup& setup : options_.setup.models) {
    auto model = Model::Load(setup.spec, report_.device, options_.builtin_dir);
    LANEWAY_RETURN_IF_ERROR(WithContext(model.status(), setup.origin));
    const ModelReport& declared = models_.emplace_back(*std::move(model))->declared();
    report_.models.push_back(declared);
    if (setup.spec.max_batch > 1 && !declared.rows_independent) {
      report_.device.notes.push_back(Cat("model ", setup.spec.name,
                                         " is never batched, despite "
                                         "max_batch: its rows are not independent"));
    }
  }
  return absl::OkStatus();
}

absl::Status Worker::PrepareLane(std::size_t lane, Executor& executor) {
  LaneDevice& device = device_->lane(lane);
  report_.lanes.push_back({device.lane().sms, device.lane().grid_limit, device.stream_priority()});
  for (std::size_t i = 0; i < models_.size(); ++i) {
    const absl::StatusOr<Executor::Prepared> prepared = executor.Add(*models_[i]);
    LANEWAY_RETURN_IF_ERROR(WithContext(prepared.status(), options_.setup.models[i].origin));
    ModelReport& model = report_.models[i];
    model.graphs += prepared->graphs;
    if (model.eager_reason.empty()) model.eager_reason = prepared->eager_reason;
    if (lane == 0 && !prepared->warm_up.ok()) {
      report_.device.notes.push_back(OneLine(Cat("model ", models_[i]->spec().name,
                                                 " is not warm, since an input of zeros "
                                                 "failed: ",
                                                 prepared->warm_up.message())));
    }
  }
  return WithContext(device.BeginServing(), options_.setup.lanes[lane].origin);
}

absl::Status Worker::StartLane(std::size_t lane) {
  std::promise<absl::Status> promise;
  std::future<absl::Status> prepared = promise.get_future();
  lanes_.emplace_back(
      [this, lane, promise = std::move(promise)](const std::stop_token& stop) mutable {
        const WorkerSetup& setup = options_.setup;
        const std::string& name = setup.lanes[lane].name;
        NameThisThread("lane-" + name);
        device_->lane(lane).Occupy([&] {
          Executor executor(device_->lane(lane), channel_, lane);
          LaneLoop loop{.executor = executor,
                        .channel = channel_,
                        .lane = lane,
                        .cursor = channel_.mailbox(lane).submitted.written(),
                        .polls = setup.polling && lane == 0};
          for (const ModelSetup& model : setup.models)
            loop.labels.push_back(name + "/" + model.spec.name);
          const absl::Status status = PrepareLane(lane, executor);
          promise.set_value(status);
          if (!status.ok()) return;
          const absl::Status served = (setup.floor ? ServeFloor : ServeLane)(std::move(loop), stop);
          if (!served.ok()) options_.on_fault(WithContext(served, "lane " + name));
        });
      });
  return prepared.get();
}

}  // namespace laneway

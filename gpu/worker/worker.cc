#include "gpu/worker/worker.h"

#include <algorithm>
#include <future>

#include "core/process.h"
#include "core/status.h"
#include "core/text.h"
#include "gpu/worker/executor.h"
#include "gpu/worker/lane_loop.h"

namespace laneway {
namespace {

// Where a later dimension varies, the data could make it differ from slice to slice.
bool SlicesAlwaysJoin(const ModelReport& model) {
  return model.rows_independent && std::ranges::all_of(model.outputs, [](const TensorSpec& output) {
           return std::ranges::count(output.shape, kAnySize) == 1;
         });
}

// Adds a half, a quarter and an eighth of the largest batch, so that its slices have graphs.
std::vector<std::int64_t> WithSliceSizes(std::vector<std::int64_t> batches) {
  const std::int64_t largest = batches.back();
  for (const std::int64_t parts : {2, 4, 8}) batches.push_back((largest + parts - 1) / parts);
  std::ranges::sort(batches);
  batches.erase(std::ranges::unique(batches).begin(), batches.end());
  return batches;
}

}  // namespace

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
    if (setup.spec.slice_rows.value_or(0) > 0 && !declared.rows_independent) {
      report_.device.notes.push_back(
          Cat("model ", setup.spec.name,
              " is never sliced, despite slice_rows: its rows are not independent"));
    }
    if (setup.spec.max_batch > 1 && !declared.rows_independent) {
      report_.device.notes.push_back(Cat("model ", setup.spec.name,
                                         " is never batched, despite "
                                         "max_batch: its rows are not independent"));
    }
  }
  return absl::OkStatus();
}

absl::Status Worker::PrepareModel(std::size_t lane, std::size_t index, Executor& executor) {
  const ModelSetup& setup = options_.setup.models[index];
  const Model& model = *models_[index];
  const bool home = std::ranges::count(setup.seldom_in, lane) == 0;
  const bool auto_slices = options_.setup.isolation == Isolation::kAuto && home && lane != 0 &&
                           SlicesAlwaysJoin(model.declared()) && !setup.spec.slice_rows;
  LANEWAY_ASSIGN_OR_RETURN(
      const PlacedModel* placed,
      executor.Add(model, home ? device_->placements(lane).size() : 1,
                   auto_slices ? WithSliceSizes(model.batches()) : model.batches()));
  ModelReport& report = report_.models[index];
  report.graphs += placed->graphs();
  report.gates += placed->gates();
  if (report.eager_reason.empty()) report.eager_reason = placed->eager_reason();
  if (auto_slices) report.slice_sizes = placed->SliceSizes();
  std::ranges::copy(placed->warm_ups(), std::back_inserter(report.warm_ups));
  if (lane == 0 && !placed->verdict_on_zeros().ok()) {
    report_.device.notes.push_back(OneLine(Cat(
        "model ", setup.spec.name,
        " is not warm, since an input of zeros failed: ", placed->verdict_on_zeros().message())));
  }
  return absl::OkStatus();
}

absl::Status Worker::PrepareLane(std::size_t lane, Executor& executor) {
  const Placements placements = device_->placements(lane);
  LaneDevice& usual = *placements.front();
  report_.lanes.push_back({usual.lane().sms, usual.lane().grid_limit, usual.stream_priority(),
                           placements.size() > 1 ? placements.back()->lane().sms : 0});
  for (std::size_t i = 0; i < models_.size(); ++i) {
    LANEWAY_RETURN_IF_ERROR(
        WithContext(PrepareModel(lane, i, executor), options_.setup.models[i].origin));
  }
  return WithContext(usual.BeginServing(), options_.setup.lanes[lane].origin);
}

absl::Status Worker::StartLane(std::size_t lane) {
  std::promise<absl::Status> promise;
  std::future<absl::Status> prepared = promise.get_future();
  lanes_.emplace_back(
      [this, lane, promise = std::move(promise)](const std::stop_token& stop) mutable {
        const WorkerSetup& setup = options_.setup;
        const std::string& name = setup.lanes[lane].name;
        NameThisThread("lane-" + name);
        device_->placements(lane).front()->Occupy([&] {
          Executor executor(device_->placements(lane), channel_, lane);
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

#include "tools/bench/workload.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "client/commands/remote.h"
#include "client/commands/tensors.h"
#include "client/library/codec.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/tensor/tensor.h"
#include "tools/bench/check.h"
#include "tools/bench/interrupt.h"
#include "tools/bench/shapes.h"

namespace laneway::bench {
namespace {

using client::Dimensions;
using client::TensorMetadata;

constexpr std::size_t kCheapExamples = 32;

// Single precision differs only by the order of its sums; half precision by each kernel's rounding.
constexpr double kSingleTolerance = 1e-4;
constexpr double kHalfTolerance = 2e-2;

struct HeavyRows {
  std::string_view model;
  std::int64_t gpu;
  std::int64_t cpu;
};
constexpr std::array<HeavyRows, 3> kHeavyRows = {
    {{"dense", 4'096, 64}, {"nbody", 262'144, 4'096}, {"search", 4, 4}}};

constexpr std::uint64_t kUploadBytes = 16U << 20U;

bool IsUpload(const client::ModelStatus& model, Role role) {
  return role == Role::kHeavy && model.handler == "echo";
}

Dimensions DefaultShape(const ServedModel& model, const TensorMetadata& input, Role role) {
  if (IsUpload(model.status, role)) {
    return ShapeOfSize(input, kUploadBytes / model.metadata.inputs.size());
  }
  Dimensions pattern = input.shape;
  for (const HeavyRows& rows : kHeavyRows) {
    if (role == Role::kHeavy && rows.model == model.status.name && !pattern.empty() &&
        pattern.front() == kAnySize) {
      pattern.front() = model.on_gpu ? rows.gpu : rows.cpu;
    }
  }
  return client::SmallestShape(std::move(pattern));
}

absl::Status CheckInputNames(std::string_view flag, const std::vector<Setting>& settings,
                             const std::vector<TensorMetadata>& inputs) {
  for (const Setting& setting : settings) {
    if (!setting.input.empty() &&
        std::ranges::count(inputs, setting.input, &TensorMetadata::name) == 0) {
      return absl::InvalidArgumentError(Cat(flag, ": there is no input ", Quote(setting.input),
                                            ", only ", client::DescribeTensors(inputs)));
    }
  }
  return absl::OkStatus();
}

// A setting that names the input wins over one for the whole model.
std::optional<std::string> SettingFor(const TensorMetadata& input,
                                      const std::vector<Setting>& settings) {
  std::optional<std::string> value;
  for (const Setting& setting : settings) {
    if (setting.input == input.name) return setting.value;
    if (setting.input.empty()) value = setting.value;
  }
  return value;
}

absl::StatusOr<ServedModel> FindModel(const std::string& target, const client::ServerStatus& server,
                                      const std::string& name) {
  const auto status = std::ranges::find(server.models, name, &client::ModelStatus::name);
  const bool listed = status != server.models.end();
  if (!listed && !server.models.empty()) {
    std::vector<std::string> names;
    names.reserve(server.models.size());
    for (const client::ModelStatus& model : server.models) names.push_back(OneLine(model.name));
    return absl::NotFoundError(Cat("the server has no such model; choose --cheap and --heavy from ",
                                   absl::StrJoin(names, ", ")));
  }
  LANEWAY_ASSIGN_OR_RETURN(
      client::ModelMetadata metadata,
      client::FirstAnswer(client::Client(target, client::CommandOptions()).GetModelMetadata(name),
                          target));
  return ServedModel{std::move(metadata), listed ? *status : client::ModelStatus{name},
                     server.device.kind == "cuda"};
}

std::uint64_t PriorityFor(const client::ModelStatus& heavy, const client::ServerStatus& server,
                          const std::string& cheap_model) {
  const auto cheap = std::ranges::find(server.models, cheap_model, &client::ModelStatus::name);
  const bool shared = cheap != server.models.end() && cheap->lane == heavy.lane;
  if (!shared || server.lanes.empty() || server.lanes.back().name == heavy.lane) return 0;
  return server.lanes.size();
}

std::int64_t RowsOf(const client::Request& request) {
  if (request.inputs.empty() || request.inputs.front().shape.empty()) return 1;
  return request.inputs.front().shape.front();
}

}  // namespace

absl::StatusOr<std::vector<client::Request>> MakeRequests(const ServedModel& model, Role role,
                                                          const Options& options) {
  const std::vector<Setting> shapes = SettingsOf(model.status.name, options.shapes, options);
  const std::vector<Setting> files = SettingsOf(model.status.name, options.inputs, options);
  LANEWAY_RETURN_IF_ERROR(CheckInputNames("--shape", shapes, model.metadata.inputs));
  LANEWAY_RETURN_IF_ERROR(CheckInputNames("--input", files, model.metadata.inputs));
  // In nbody's input, each body's last number is its mass, which must be positive.
  const auto signs =
      model.status.handler == "nbody" ? client::Signs::kPositive : client::Signs::kBoth;

  std::vector<client::Request> requests(role == Role::kCheap ? kCheapExamples : kHeavyExamples,
                                        {.model = model.status.name});
  std::mt19937_64 random;  // The default seed, so that runs are repeatable.
  for (const TensorMetadata& input : model.metadata.inputs) {
    const std::optional<std::string> file = SettingFor(input, files);
    const std::optional<std::string> typed = SettingFor(input, shapes);
    LANEWAY_ASSIGN_OR_RETURN(
        const ShapeRanges ranges,
        typed ? ParseShapeRanges(*typed) : ExactRanges(DefaultShape(model, input, role)));
    for (std::size_t i = 0; i < requests.size(); ++i) {
      LANEWAY_ASSIGN_OR_RETURN(requests[i].inputs.emplace_back(),
                               file ? ReadNpyTensor(input, *file)
                                    : RandomTensor(input, DrawShape(ranges, i), signs, random));
    }
  }
  return requests;
}

double ToleranceFor(const ServedModel& model, const Options& options) {
  const std::vector<Setting> typed = SettingsOf(model.status.name, options.tolerances, options);
  if (double tolerance = 0; !typed.empty() && absl::SimpleAtod(typed.back().value, &tolerance)) {
    return tolerance;
  }
  const bool half_outputs = std::ranges::any_of(model.metadata.outputs, [](const auto& output) {
    return output.type == DataType::kFp16 || output.type == DataType::kBf16;
  });
  // A model's tensors do not show the precision of its layers.
  const bool half_inside = model.status.handler == "torch" || model.status.handler == "onnx" ||
                           absl::StrContains(model.status.description, ", fp16,");
  return half_outputs || half_inside ? kHalfTolerance : kSingleTolerance;
}

absl::StatusOr<Workload> PrepareWorkload(const std::string& target,
                                         const client::ServerStatus& server,
                                         const std::string& model, Role role,
                                         const Options& options) {
  LANEWAY_ASSIGN_OR_RETURN(const ServedModel served, FindModel(target, server, model));
  LANEWAY_ASSIGN_OR_RETURN(auto requests, MakeRequests(served, role, options));
  Workload workload{
      .model = model,
      .inputs = DescribeInputs(requests),
      .handler = served.status.handler,
      .tolerance = ToleranceFor(served, options),
      .compute_time = Duration::max(),
      .priority = role == Role::kHeavy ? PriorityFor(served.status, server, options.cheap) : 0,
      .sliceable = served.status.rows_independent,
      .mixed = DescribeInputs(requests) != DescribeInputs({requests.data(), 1}),
      .host_only = IsUpload(served.status, role)};
  client::CallQueue queue(client::Connect(target, client::CommandOptions()));
  for (client::Request& request : requests) {
    request.priority = workload.priority;
    workload.rows = std::max(workload.rows, RowsOf(request));
    Example& example = workload.examples.emplace_back();
    LANEWAY_ASSIGN_OR_RETURN(example.call, InferCall(request));
    LANEWAY_ASSIGN_OR_RETURN(example.answer, CallOnce(queue, example.call));
    LANEWAY_ASSIGN_OR_RETURN(client::Reply reply, client::DecodeReply(example.answer));
    LANEWAY_RETURN_IF_ERROR(CheckReference(reply.outputs));
    example.outputs = std::move(reply.outputs);
    workload.lane = reply.lane;
    workload.compute_time = std::min<Duration>(workload.compute_time, reply.compute_time);
  }
  return workload;
}

absl::StatusOr<double> CompareReply(std::string_view reply, const Example& example,
                                    double tolerance) {
  if (client::SameButForParameters(reply, example.answer)) return 0;
  LANEWAY_ASSIGN_OR_RETURN(const client::Reply decoded, client::DecodeReply(reply));
  return CompareOutputs(decoded.outputs, example.outputs, tolerance);
}

absl::StatusOr<std::string> CallOnce(client::CallQueue& queue, const client::RawCall& call) {
  client::RawCall bounded = call;
  bounded.deadline = kCallDeadline;
  queue.Start(0, bounded);
  for (std::string body;;) {
    LANEWAY_RETURN_IF_ERROR(Interruption());
    const std::optional<client::Completion> completion = queue.Next(kMaxSleep, body);
    if (!completion) continue;
    if (completion->status.ok()) return body;
    if (absl::IsDeadlineExceeded(completion->status)) {
      return absl::DeadlineExceededError(
          Cat(OneLine(completion->status.ToString()), ": one message alone may take up to ",
              kCallDeadline.count(), " minutes. `--shape` makes a model's messages smaller"));
    }
    return absl::Status(completion->status.code(), OneLine(completion->status.ToString()));
  }
}

}  // namespace laneway::bench

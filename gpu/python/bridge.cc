// The C functions that python/worker/laneway_worker/channel.py calls, through ctypes.
#include <nlohmann/json.hpp>

#include "core/base/text.h"
#include "gpu/python/link.h"

namespace laneway {
namespace {

ModelLink* model_link = nullptr;

nlohmann::json Describe(const std::vector<TensorSpec>& specs) {
  nlohmann::json list = nlohmann::json::array();
  for (const TensorSpec& spec : specs) {
    list.push_back({{"name", spec.name}, {"type", DataTypeName(spec.type)}, {"shape", spec.shape}});
  }
  return list;
}

std::vector<TensorSpec> ReadSpecs(const nlohmann::json& list) {
  std::vector<TensorSpec> specs;
  for (const nlohmann::json& each : list) {
    const auto shape = each.at("shape").get<std::vector<std::int64_t>>();
    specs.push_back({each.at("name"),
                     ParseDataType(each.at("type").get<std::string>()).value_or(DataType::kBytes),
                     {shape.begin(), shape.end()},
                     each.at("optional")});
  }
  return specs;
}

// An address and a size.
template <typename Range>
nlohmann::json Locate(const Range& range) {
  const std::span bytes = std::as_bytes(std::span(range));
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()};
}

std::string DescribeSetup(const WorkerSetup& setup, const Channel& channel) {
  nlohmann::json slots = nlohmann::json::array();
  for (std::size_t lane = 0; lane < setup.lanes.size(); ++lane) {
    for (std::uint32_t index = 0; index < kSlotsPerContext; ++index) {
      const Slot slot = channel.slot(lane, index);
      slots.push_back({{"input_places", Locate(slot.request.inputs)},
                       {"inputs", Locate(slot.inputs)},
                       {"parameters", Locate(slot.request.parameters)},
                       {"output_places", Locate(slot.result.outputs)},
                       {"outputs", Locate(slot.outputs)}});
    }
  }
  const ModelSetup& model = setup.models.front();
  const bool cuda = setup.device.kind == DeviceKind::kCuda;
  nlohmann::json description = {{"name", model.spec.name},
                                {"options", model.spec.options},
                                {"device", cuda ? Cat("cuda:", setup.device.index) : "cpu"},
                                {"urgent", model.ReachOf(0) == Reach::kRouted},
                                {"inputs", Describe(model.spec.inputs)},
                                {"outputs", Describe(model.spec.outputs)},
                                {"max_message", setup.slot_bytes},
                                {"slots", slots}};
  if (const auto& triton = model.spec.triton) {
    description["triton"] = {{"config", triton->config},          {"folder", triton->folder},
                             {"version", triton->version},        {"instance", setup.instance},
                             {"instances", model.spec.instances}, {"calls_fd", kModelCallsFd}};
  }
  return description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

static_assert(sizeof(TensorPlace) == 12 * sizeof(std::int64_t) && kTensorAlignment == 256 &&
                  kNoPartYet == 2,
              "channel.py knows this layout");

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): these are C's.
extern "C" {

// The setup as JSON, or null if this process was not started by the server.
const char* laneway_open() {
  static std::string description;
  model_link = ModelLink::Open().value_or(nullptr);
  if (model_link == nullptr) return nullptr;
  description = DescribeSetup(model_link->setup(), model_link->channel());
  return description.c_str();
}

void laneway_refuse(const char* cause) { model_link->Report(absl::FailedPreconditionError(cause)); }

void laneway_report(const char* text) {
  const nlohmann::json declared = nlohmann::json::parse(text);
  model_link->Report(ModelReport{.inputs = ReadSpecs(declared.at("inputs")),
                                 .outputs = ReadSpecs(declared.at("outputs")),
                                 .rows_independent = declared.at("rows_independent"),
                                 .description = declared.at("description"),
                                 .notes = declared.at("notes"),
                                 .streams = declared.at("streams"),
                                 .takes_parameters = declared.at("takes_parameters"),
                                 .any_output_shapes = declared.at("any_output_shapes"),
                                 .max_batch_size = declared.at("max_batch_size")});
}

// Returns the batch's index among the setup's slots, or -1 at the end. `head` gets its step, lane,
// generation and bytes of parameters.
int laneway_next(std::uint64_t* head) {
  const std::optional<ModelLink::Job> job = model_link->Next();
  if (!job) return -1;
  const BatchRequest& request = model_link->channel().slot(job->lane, job->slot).request;
  std::ranges::copy(
      std::array<std::uint64_t, 4>{static_cast<std::uint64_t>(request.step), job->lane,
                                   request.generation, request.parameter_bytes},
      head);
  return static_cast<int>((job->lane * kSlotsPerContext) + job->slot);
}

// A negative `seconds` stands for the time since laneway_next returned.
void laneway_finish(int more, double seconds) {
  model_link->Finish(absl::OkStatus(), more,
                     seconds < 0 ? std::nullopt : std::optional(FromSeconds(seconds)));
}

// `code` is gRPC's.
void laneway_fail(int code, const char* cause) {
  model_link->Finish({static_cast<absl::StatusCode>(code), cause}, 0);
}
}
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)
#pragma GCC visibility pop

}  // namespace laneway

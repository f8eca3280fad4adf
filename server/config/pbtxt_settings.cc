// All of a config.pbtxt but its tensors and its versions.

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <set>

#include "server/config/pbtxt.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

using Notes = std::vector<std::string>;

void ApplySteps(const pbtxt::Ensemble& ensemble, ModelSpec& spec) {
  if (ensemble.step().empty() || std::cmp_greater(ensemble.step_size(), kMaxSteps)) {
    RefuseSetting("ensemble_scheduling must have 1 to ", kMaxSteps, " steps");
  }
  spec.is_ensemble = true;
  for (const pbtxt::Ensemble::Step& step : ensemble.step()) {
    if (!step.model_namespace().empty()) RefuseSetting("model_namespace is not supported");
    StepSpec& added = spec.steps.emplace_back(StepSpec{step.model_name()});
    if (step.has_model_version() && step.model_version() >= 0) added.version = step.model_version();
    for (const auto& [own, joined] : step.input_map()) added.inputs.emplace(own, joined);
    for (const auto& [own, joined] : step.output_map()) added.outputs.emplace(own, joined);
  }
}

void ApplyInstances(const pbtxt::Model& file, ModelSpec& spec, Notes& notes) {
  std::int64_t count = 0;
  std::set<std::string> ignored;
  for (const pbtxt::InstanceGroup& group : file.instance_group()) {
    if (!group.passive()) count += std::max(group.count(), 1);
    if (group.has_rate_limiter()) ignored.insert("instance_group.rate_limiter");
    if (!group.host_policy().empty()) ignored.insert("instance_group.host_policy");
    if (std::ranges::any_of(group.gpus(), [](int gpu) { return gpu != 0; })) {
      ignored.insert("instance_group.gpus (the server's `device` names its one GPU)");
    }
    if (group.kind() == pbtxt::InstanceGroup::KIND_CPU && !spec.has_own_process()) {
      ignored.insert("KIND_CPU (it runs on the server's device)");
    }
  }
  if (spec.has_own_process()) {
    spec.instances = std::clamp<std::int64_t>(count, 1, kMaxInstances);
    if (count > kMaxInstances) ignored.insert(Cat("instances beyond ", kMaxInstances));
  } else if (count > 1) {
    ignored.insert("instance_group.count (each lane has one instance)");
  }
  notes.insert(notes.end(), ignored.begin(), ignored.end());
}

void ApplyBatching(const pbtxt::Model& file, ModelSpec& spec, Notes& notes) {
  if (!file.has_dynamic_batching()) return;
  // A Python model's auto_complete_config may yet set it.
  if (file.max_batch_size() == 0 && !spec.has_own_process()) {
    notes.emplace_back("dynamic_batching (it needs a max_batch_size)");
  }
  if (file.max_batch_size() <= 1) return;
  const pbtxt::DynamicBatching& batching = file.dynamic_batching();
  if (!batching.preferred_batch_size().empty() || batching.max_queue_delay_microseconds() != 0) {
    notes.emplace_back(
        "preferred_batch_size and max_queue_delay_microseconds (nothing waits for a batch)");
  }
  if (batching.preserve_ordering()) {
    notes.emplace_back("preserve_ordering (on a stream, replies without an id keep their order)");
  }
  const auto is_text = [](const TensorSpec& tensor) { return tensor.type == DataType::kBytes; };
  if (std::ranges::any_of(spec.inputs, is_text) || std::ranges::any_of(spec.outputs, is_text)) {
    notes.emplace_back("dynamic_batching (only a Python model's strings are batched)");
    return;
  }
  // A Python model is told where each message of a batch begins, in kMaxParameterBytes.
  constexpr std::int64_t kMaxPythonBatch = 4096;
  spec.max_batch = std::min<std::int64_t>(file.max_batch_size(),
                                          spec.has_own_process() ? kMaxPythonBatch : kMaxBatch);
  if (spec.has_own_process()) return;
  spec.options.emplace("rows_independent", spec.handler == "onnx" ? "try" : "true");
}

void ApplyQueues(const pbtxt::DynamicBatching& batching, const ModelSpec& spec,
                 RepositoryModel& model, Notes& notes) {
  model.priority_levels = batching.priority_levels();
  model.default_level = model.priority_levels != 0 ? batching.default_priority_level() : 0;
  if (model.priority_levels != 0 &&
      (model.default_level == 0 || model.default_level > model.priority_levels)) {
    RefuseSetting("default_priority_level must be from 1 to priority_levels");
  }
  bool delays = false;
  const auto add = [&](std::uint64_t level, const pbtxt::QueuePolicy& policy) {
    ModelQueue& queue = model.queues[level];
    // Triton's limit leaves out the messages that run.
    if (policy.max_queue_size() != 0) {
      queue.max_unanswered = policy.max_queue_size() + (spec.instances * spec.max_batch);
    }
    const std::uint64_t timeout = policy.default_timeout_microseconds();
    if (timeout == 0 || timeout > Duration::max().count() / 1000) return;
    delays = delays || policy.timeout_action() == pbtxt::QueuePolicy::DELAY;
    if (policy.timeout_action() == pbtxt::QueuePolicy::REJECT) {
      queue.timeout = std::chrono::microseconds(timeout);
    }
  };
  if (batching.has_default_queue_policy()) add(0, batching.default_queue_policy());
  for (const auto& [level, policy] : batching.priority_queue_policy()) {
    if (level == 0 || level > model.priority_levels) {
      RefuseSetting("priority_queue_policy has the level ", level, ", which is not from 1 to ",
                    "priority_levels");
    }
    add(level, policy);
  }
  if (delays) notes.emplace_back("timeout_action DELAY (a late message keeps its place)");
}

void ApplyParameters(const pbtxt::Model& file, const std::filesystem::path& folder, ModelSpec& spec,
                     Notes& notes) {
  std::set<std::string> names;
  for (const auto& [name, parameter] : file.parameters()) {
    if (!spec.has_own_process()) names.insert("the parameter " + Quote(name));
    if (!spec.has_own_process() || name != "EXECUTION_ENV_PATH") continue;
    const std::filesystem::path environment =
        folder / absl::StrReplaceAll(parameter.string_value(),
                                     {{"$$TRITON_MODEL_DIRECTORY", folder.native()}});
    spec.python = environment / "bin/python";
    if (std::error_code error; std::filesystem::is_regular_file(spec.python, error)) continue;
    RefuseSetting("EXECUTION_ENV_PATH must be a folder with bin/python in it, and is ",
                  Quote(parameter.string_value()), "; unpack an archive first");
  }
  notes.insert(notes.end(), names.begin(), names.end());
}

void ApplyOptimization(pbtxt::Optimization optimization, ModelSpec& spec, Notes& notes) {
  if (spec.handler == "onnx" && optimization.has_graph()) {
    const std::map<int, const char*> levels = {{-1, "basic"}, {1, "extended"}, {2, "none"}};
    const auto level = levels.find(optimization.graph().level());
    if (level != levels.end()) spec.options["optimization"] = level->second;
    optimization.clear_graph();
  }
  std::vector<const google::protobuf::FieldDescriptor*> rest;
  pbtxt::Optimization::GetReflection()->ListFields(optimization, &rest);
  for (const auto* field : rest) notes.push_back(Cat("optimization.", field->name()));
}

}  // namespace

void RefuseMissingFeatures(const pbtxt::Model& file) {
  const bool own_runtime = file.runtime().empty() || absl::StartsWith(file.runtime(), "libtriton_");
  for (const auto& [used, name] : {
           std::pair(file.has_sequence_batching(), "sequence_batching"),
           std::pair(!file.batch_input().empty(), "batch_input"),
           std::pair(!file.batch_output().empty(), "batch_output"),
           std::pair(!file.cc_model_filenames().empty(), "cc_model_filenames"),
           std::pair(!file.model_operations().op_library_filename().empty(), "model_operations"),
           std::pair(!file.model_repository_agents().agents().empty(), "model_repository_agents"),
           std::pair(!own_runtime, "runtime"),
       }) {
    if (used) RefuseSetting(name, " is not supported");
  }
  // The others only choose among ONNX Runtime's kernels. These may also lower the precision.
  for (const pbtxt::Plugin& accelerator :
       file.optimization().execution_accelerators().gpu_execution_accelerator()) {
    if (accelerator.name() == "cuda") continue;
    RefuseSetting("the gpu_execution_accelerator ", Quote(accelerator.name()), " is not supported");
  }
  if (file.max_batch_size() < 0) RefuseSetting("max_batch_size is negative");
}

void ApplySettings(const pbtxt::Model& file, const std::filesystem::path& folder,
                   ModelConfig& model, Notes& notes) {
  ModelSpec& spec = model.spec;
  if (spec.handler == "pipeline") {
    ApplySteps(file.ensemble_scheduling(), spec);
  } else if (file.has_ensemble_scheduling()) {
    RefuseSetting("ensemble_scheduling needs the platform ensemble");
  } else if (file.model_transaction_policy().decoupled() && !spec.has_own_process()) {
    RefuseSetting("only a Python model can be decoupled");
  }
  ApplyInstances(file, spec, notes);
  ApplyBatching(file, spec, notes);
  ApplyParameters(file, folder, spec, notes);
  ApplyOptimization(file.optimization(), spec, notes);
  for (const auto& [used, name] : {std::pair(!file.model_warmup().empty(), "model_warmup"),
                                   std::pair(file.response_cache().enable(), "response_cache"),
                                   std::pair(!file.metric_tags().empty(), "metric_tags"),
                                   std::pair(file.has_model_metrics(), "model_metrics")}) {
    if (used) notes.emplace_back(name);
  }
  const auto own = std::make_shared<RepositoryModel>();
  own->encoded = file.SerializeAsString();
  // A list that only adds labels, for example, says nothing of a batch dimension.
  const bool gives_shapes = (file.input_size() > 0 && !spec.inputs.empty()) ||
                            (file.output_size() > 0 && !spec.outputs.empty());
  if (file.max_batch_size() > 0 || gives_shapes || spec.has_own_process()) {
    own->max_batch_size = file.max_batch_size();
  }
  for (const pbtxt::Output& output : file.output()) {
    if (output.label_filename().empty()) continue;
    own->labels[output.name()] = ReadLabels(folder, output.label_filename());
  }
  ApplyQueues(file.dynamic_batching(), spec, *own, notes);
  model.repository = own;
  if (spec.has_own_process()) spec.triton = {PbtxtAsJson(file), folder, model.version};
}

}  // namespace laneway::config

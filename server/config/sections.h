// The sections of a configuration that have their key tables in files of their own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/config.h"
#include "server/config/keys.h"

namespace laneway::config {

inline constexpr std::size_t kMaxModels = 256;
inline constexpr std::size_t kMaxTensorName = 256;
inline constexpr std::size_t kMaxSteps = 64;
inline constexpr std::int64_t kMaxInstances = 16;
inline constexpr std::int64_t kMaxBatch = 65'536;

// These two keep a reference to `built_ins`, which only reading uses.
Binding<Config> LanesSection(const BuiltIns& built_ins);
Binding<Config> ModelsSection(const BuiltIns& built_ins);
Binding<Config> RulesSection();
// A model's `inputs` or `outputs`.
Binding<ModelSpec> TensorsSection(std::vector<TensorSpec> ModelSpec::* tensors,
                                  std::vector<NamedSize> ModelSpec::* named_sizes);

Binding<ModelSpec> StepsSection();

// Tells each model of the pipelines that run it. Throws Error if a step names an unknown model, or
// a pipeline runs itself. An ensemble with such a fault gets a refusal instead.
void LinkPipelines(std::vector<ModelConfig>& models);

// Replaces the models with those of a repository. Throws Error only for the repository as a whole.
void ReadRepository(const std::filesystem::path& root, Config& config);

// Settles what depends on all of the models. Call it once every key has been read.
void FinishModels(Config& config);

// The keys of a model that its file may give.
Keys<ModelSpec> DescriptionKeys();

// Returns nullopt if `name` will do for a model.
std::optional<std::string> WhyNotModelName(const std::string& name);

// A lane's name, held as its index. Keeps a reference to `lanes`.
Codec<std::size_t> AsLane(const std::vector<LaneConfig>& lanes);

QueueConfig DefaultQueue(std::size_t lane);
std::vector<ModelConfig> DefaultModels(const BuiltIns& built_ins, std::size_t lane_count);

// The values of all of the configuration's keys.
Value ValuesOf(const Config& config);

}  // namespace laneway::config

// The server's settings, validated and with every default filled in.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "core/base/isolation_plan.h"
#include "core/base/latency_target.h"
#include "core/tensor/model_spec.h"
#include "laneway/isolation.h"
#include "server/config/repository_model.h"
#include "server/config/service.h"

namespace laneway {

inline constexpr std::size_t kMaxLanes = 32;
inline constexpr std::int64_t kMaxSliceRows = 1 << 24;

struct Address {
  std::string host;  // An IPv6 host keeps its brackets.
  int port = 0;      // 0 picks a free one.

  [[nodiscard]] std::string ToString() const { return host + ":" + std::to_string(port); }
};

// Bounds on the messages admitted and not yet answered.
struct QueueConfig {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  Duration timeout{};  // The longest wait before dispatch.
};

struct LaneConfig {
  std::string name;
  std::optional<Share> gpu_share;
  std::optional<LatencyTarget> p99_target;
  std::optional<Duration> max_cost;
  std::optional<double> min_progress;  // Percent.
  QueueConfig queue;
  // Whether the lane's thread in the worker spins. If unset, only the first lane's thread spins,
  // and only if the server polls.
  std::optional<bool> polling;
  bool allow_priority = true;           // Whether a client's `priority` can choose this lane.
  std::size_t workers = 1;              // Under mps and timeslice.
  std::optional<std::uint64_t> memory;  // The device memory limit of each worker, under mps.
  std::string origin;  // "laneway.yaml:5: lanes[1]", the prefix for errors found later.
};

// Where the configuration puts a pipeline's messages, and so its steps.
struct PipelineRoute {
  bool operator==(const PipelineRoute&) const = default;

  std::string name;
  std::size_t lane = 0;
  bool placed_by_cost = false;
};

struct ModelConfig {
  ModelSpec spec;
  std::size_t lane = 0;         // An index into Config::lanes.
  bool placed_by_cost = false;  // No lane was given, so the model starts in the last lane.
  std::string origin;           // "laneway.yaml:12: models[0]"
  std::int64_t version = 1;
  Duration execution_limit = std::chrono::minutes(10);  // For one batch, pauses included.
  bool rerun = true;  // Whether a message may run again, after a fault or a failed batch.
  std::vector<PipelineRoute> pipelines;  // Those that run it, directly or through another.
  std::shared_ptr<const RepositoryModel> repository;  // Set if it comes from a model repository.
  // Why such a model cannot be served. It is then listed, and its spec has only its name.
  std::string refusal;
};

// Matches when all of its conditions hold. Sizes are those of the input tensors together.
struct Rule {
  std::optional<std::string> model;  // Any version of it.
  std::optional<std::uint64_t> min_bytes;
  std::optional<std::uint64_t> max_bytes;
  std::map<std::string, std::string> headers;  // Names are lower case.
  std::size_t lane = 0;
};

struct Config {
  Address listen;
  std::optional<Address> http;  // The port is closed unless this is set.
  Address metrics;
  DeviceChoice device;
  Isolation isolation = Isolation::kAuto;
  // Whether threads poll while traffic flows. If unset, they poll when there are enough cores.
  std::optional<bool> polling;
  // Whether to keep a standby worker for the first lane. If unset, one is kept where memory allows.
  std::optional<bool> standby;
  std::uint64_t max_message = 0;         // Bounds a message's inputs, and its outputs likewise.
  std::uint64_t warm_memory = 32 << 20;  // Memory kept ready for large messages.
  Duration drain = std::chrono::seconds(25);       // Within the 30 s that Kubernetes allows.
  Duration load_limit = std::chrono::minutes(10);  // For a worker's start, or a step of a reload.
  std::optional<std::filesystem::path> mps_pipe_directory;  // Of an MPS daemon to join.
  std::string python;  // The interpreter of Python models that name none. Empty for the default.
  std::optional<std::filesystem::path> model_repository;
  ServiceConfig service;
  std::vector<LaneConfig> lanes;  // Most urgent first; never empty.
  std::vector<ModelConfig> models;
  bool lists_models = false;  // False if the file has no `models`, so the presets are served.
  std::vector<Rule> rules;
  std::vector<std::string> warnings;  // Valid settings that will not do what they seem to.
};

// Reads the configuration as it is now, with the command's flags applied.
using ConfigSource = std::function<absl::StatusOr<Config>()>;

// The number of workers that serve a lane.
inline std::size_t WorkersOf(const Config& config, std::size_t lane) {
  return PlanOf(config.isolation).workers_per_lane() ? config.lanes[lane].workers : 1;
}

// Warnings about keys that the isolation mode ignores. A flag may have changed the mode.
std::vector<std::string> IgnoredByMode(const Config& config);

// A model that a configuration can ask for by its name alone.
struct ModelPreset {
  ModelSpec spec;
  bool in_first_lane = false;                        // Otherwise it goes in the last lane.
  std::vector<std::string> options_dropped_by_file;  // A weights `file` determines these itself.
};

// The handlers and models that need no shared library.
struct BuiltIns {
  std::vector<std::string> handlers;  // In lower case.
  std::vector<ModelPreset> models;    // All are served if a configuration lists no models.
};

// The default lanes and the built-in models.
Config DefaultConfig(const BuiltIns& built_ins);

// Errors are INVALID_ARGUMENT and read "FILE:LINE: KEY: cause".
absl::StatusOr<Config> LoadConfig(const std::filesystem::path& file, const BuiltIns& built_ins);

// The same, as if the file's `model_repository` were `folder`. With no file, the other keys have
// their defaults. The HTTP port is open, as in Triton.
absl::StatusOr<Config> LoadRepository(const std::filesystem::path& folder,
                                      const std::optional<std::filesystem::path>& file,
                                      const BuiltIns& built_ins);

// Fails with FAILED_PRECONDITION if `wanted` changes a key that takes a restart, and names the
// first such key. Also fails if `wanted` has lost its `models`, as a half-written file may have.
absl::Status CheckReloadable(const Config& running, const Config& wanted);

// YAML that loads as the same configuration.
std::string FormatConfig(const Config& config);

// For the flags that override a file. These ignore letter case.
absl::StatusOr<Address> ParseAddress(std::string_view text);
absl::StatusOr<DeviceChoice> ParseDeviceChoice(std::string_view text);
absl::StatusOr<Isolation> ParseIsolationMode(std::string_view text);

// For the flags that read NAME=VALUE: a model's slice_rows, a lane's gpu_share, its p99_target.
absl::Status OverrideSlice(Config& config, const std::string& text);
absl::Status OverrideShare(Config& config, const std::string& text);
absl::Status OverrideTarget(Config& config, const std::string& text);

}  // namespace laneway

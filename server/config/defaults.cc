#include "server/config/defaults.h"

#include <chrono>
#include <utility>

#include "core/text.h"

namespace laneway {
namespace config {

QueueConfig DefaultQueue(std::size_t lane) {
  if (lane == 0) return {.messages = 1024, .bytes = 256 << 20, .timeout = std::chrono::seconds(1)};
  return {.messages = 64, .bytes = 1 << 30, .timeout = std::chrono::seconds(60)};
}

std::vector<ModelConfig> BuiltInModels(std::size_t lane_count) {
  std::vector<ModelConfig> models;
  const auto add = [&](std::size_t lane, ModelSpec spec) {
    std::string origin = Cat("built-in model ", Quote(spec.name));
    models.push_back({.spec = std::move(spec), .lane = lane, .origin = std::move(origin)});
  };
  const std::size_t last = lane_count - 1;
  add(0, {.name = "echo", .handler = "echo"});
  add(0, {.name = "score",
          .handler = "mlp",
          .options = {{"width", "512"}, {"depth", "3"}},
          .max_batch = 256});
  add(last, {.name = "dense",
             .handler = "mlp",
             .options = {{"width", "auto"}, {"depth", "auto"}, {"precision", "fp16"}},
             .max_batch = 256});
  add(last, {.name = "nbody", .handler = "nbody"});
  add(last, {.name = "search", .handler = "search", .max_batch = 4});
  return models;
}

void DropSizeOptions(ModelSpec& spec) {
  spec.options.erase("width");
  spec.options.erase("depth");
}

}  // namespace config

Config DefaultConfig() {
  Config defaults{
      .listen = {"127.0.0.1", 8001}, .metrics = {"127.0.0.1", 8002}, .max_message = 64 << 20};
  for (const char* name : {"fast", "bulk"}) {
    defaults.lanes.push_back({.name = name,
                              .queue = config::DefaultQueue(defaults.lanes.size()),
                              .origin = Cat("lane ", Quote(name))});
  }
  defaults.models = config::BuiltInModels(defaults.lanes.size());
  return defaults;
}

}  // namespace laneway

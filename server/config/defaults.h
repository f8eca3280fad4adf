// What a configuration gets for the things it leaves out.
#pragma once

#include <cstddef>
#include <vector>

#include "server/config/config.h"

namespace laneway::config {

QueueConfig DefaultQueue(std::size_t lane);

// The cheap ones on the first lane, the heavy ones on the last.
std::vector<ModelConfig> BuiltInModels(std::size_t lane_count);

// Removes a built-in model's options for what a weights file says itself.
void DropSizeOptions(ModelSpec& spec);

}  // namespace laneway::config

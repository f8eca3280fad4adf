// Chooses a message's lane.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string>

#include "core/ipc/messages.h"
#include "server/config/config.h"

namespace laneway {

// Whether the call carries this header with this value.
using HeaderTest = absl::FunctionRef<bool(const std::string& name, const std::string& value)>;

struct MessageTraits {
  std::size_t model = 0;
  std::uint64_t bytes = 0;
  std::uint64_t priority = 0;  // 1 is the first lane; 0, or past the last, expresses no wish.
};

struct LaneChoice {
  // Unset if the message's cost is to choose.
  std::optional<std::size_t> lane;
  // A lane that the client asks for, and that may be more urgent. The message's cost decides.
  std::optional<std::size_t> priority;
};

// The lane of the first rule that matches, else of the model. Without a rule, a priority that its
// lane allows is granted here if it asks for no more urgent a lane than the model's.
LaneChoice Classify(const Config& config, const MessageTraits& message, HeaderTest has_header);

// Whether the configuration can send the model's messages to the lane, with no client's priority.
bool IsRoutedTo(const Config& config, std::size_t model, std::size_t lane);

// By lane.
std::vector<Reach> ReachOf(const Config& config, std::size_t model);

// Whether the model's `lane`, a rule or a pipeline sends its messages to the first lane.
bool IsSentToFirstLane(const Config& config, std::size_t model);

}  // namespace laneway

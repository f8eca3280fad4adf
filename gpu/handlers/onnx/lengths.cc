#include "gpu/handlers/onnx/lengths.h"

#include <algorithm>

#include "core/tensor/tensor.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

// Null if the message leaves out all of the group's inputs.
const LengthRules::Axis* FirstGiven(const LengthRules::Group& group, const Shapes& inputs) {
  const auto first =
      std::ranges::find_if(group, [&](auto at) { return !inputs[at.first].empty(); });
  return first != group.end() ? &*first : nullptr;
}

}  // namespace

LengthRules::Group LengthAxes(const std::vector<Port>& ports) {
  LengthRules::Group axes;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    for (std::size_t axis = 1; axis < ports[i].shape.size(); ++axis) {
      if (ports[i].Varies(axis)) axes.emplace_back(i, axis);
    }
  }
  return axes;
}

LengthRules LengthRules::Assume(const Ports& ports) {
  LengthRules rules;
  rules.groups_ = {LengthAxes(ports.inputs)};
  for (const Axis& axis : LengthAxes(ports.outputs)) rules.followers_[axis] = 0;
  return rules;
}

LengthRules LengthRules::Learn(const Ports& ports, Sampler& sampler, const Shapes& small,
                               const Shapes& large) {
  std::map<std::string, Group> by_name;
  for (const auto& [input, axis] : LengthAxes(ports.inputs)) {
    by_name[ports.inputs[input].size_names[axis]].emplace_back(input, axis);
  }
  LengthRules rules;
  for (const auto& [name, group] : by_name) rules.groups_.push_back(group);
  if (rules.Follow(sampler, small, large)) return rules;
  rules.groups_ = {LengthAxes(ports.inputs)};
  if (!rules.Follow(sampler, small, large)) Refuse("the model fails on a longer input");
  return rules;
}

bool LengthRules::Follow(Sampler& sampler, const Shapes& small, const Shapes& large) {
  followers_.clear();
  const Samples before = sampler.Run(sampler.Make(small, Values::kMixed));
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    Shapes raised = small;
    for (const auto& [input, axis] : groups_[group]) raised[input][axis] = large[input][axis];
    const std::optional<Samples> after = sampler.Attempt(sampler.Make(raised, Values::kMixed));
    if (!after) return false;
    const auto [input, along] = groups_[group].front();
    for (std::size_t output = 0; output < before.size(); ++output) {
      const Dims& from = before[output].shape;
      const Dims& to = (*after)[output].shape;
      for (std::size_t axis = 0; axis < std::min(from.size(), to.size()); ++axis) {
        if (from[axis] != small[input][along] || to[axis] != large[input][along]) continue;
        followers_[{output, axis}] = group;
      }
    }
  }
  return true;
}

void LengthRules::Admit(const Ports& ports, const Shapes& inputs) const {
  for (const Group& group : groups_) {
    const Axis* first = FirstGiven(group, inputs);
    if (first == nullptr) continue;
    const std::int64_t length = inputs[first->first][first->second];
    for (const auto& [input, axis] : group) {
      if (inputs[input].empty() || inputs[input][axis] == length) continue;
      Refuse("input ", Quote(ports.inputs[input].name), " is ", FormatShape(inputs[input]),
             ", and padding needs dimension ", axis, " to be ", length, ", as in ",
             Quote(ports.inputs[first->first].name));
    }
  }
}

std::int64_t LengthRules::SizeOf(Axis output, const Shapes& inputs) const {
  const auto follower = followers_.find(output);
  if (follower == followers_.end()) return kUncut;
  const Axis* first = FirstGiven(groups_[follower->second], inputs);
  return first != nullptr ? inputs[first->first][first->second] : kUncut;
}

}  // namespace laneway::onnx

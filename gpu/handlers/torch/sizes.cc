#include "gpu/handlers/torch/sizes.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace laneway::pytorch {
namespace {

// By position and then by input, which puts axes that are likely to match side by side.
std::vector<Axis> VaryingAxes(const std::vector<Port>& inputs) {
  std::vector<Axis> axes;
  for (std::size_t axis = 0; axis < LANEWAY_MAX_RANK; ++axis) {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const Dims& shape = inputs[input].shape;
      if (axis < shape.size() && shape[axis] == LANEWAY_ANY_SIZE) axes.push_back({input, axis});
    }
  }
  return axes;
}

// The sets of axes that may have to grow with the first, smallest first and ending with them all.
// Only the nearest few are combined, since each set costs a trial.
std::vector<std::vector<Axis>> Companies(const std::vector<Axis>& axes) {
  constexpr std::size_t kMostCombined = 8;
  const std::size_t combined = std::min(axes.size(), kMostCombined);
  std::vector<std::vector<Axis>> sets;
  for (std::size_t members = 1; members < (std::size_t{1} << combined); members += 2) {
    std::vector<Axis>& set = sets.emplace_back();
    for (std::size_t i = 0; i < combined; ++i) {
      if (((members >> i) & 1U) != 0) set.push_back(axes[i]);
    }
  }
  std::ranges::stable_sort(sets, {}, &std::vector<Axis>::size);
  if (combined < axes.size()) sets.push_back(axes);
  return sets;
}

std::optional<Shapes> Attempt(const SizeRules::Trial& trial, const Shapes& inputs) {
  try {
    return trial(inputs);
  } catch (const HandlerError&) {
    return std::nullopt;
  }
}

}  // namespace

void SizeRules::Learn(const Shapes& small, const Shapes& large, const Trial& trial) {
  const Shapes before = trial(small);
  for (const Dims& shape : before) {
    std::vector<Rule>& rules = rules_.emplace_back();
    for (const std::int64_t size : shape) rules.push_back({.largest_seen = size});
  }
  for (std::vector<Axis> left = VaryingAxes(settings_->inputs); !left.empty();) {
    const bool rows = left.front().axis == 0;
    const auto others =
        std::ranges::find_if(left, [rows](Axis each) { return (each.axis == 0) != rows; });
    SizeGroup& group = groups_.emplace_back();
    for (const std::vector<Axis>& axes : Companies({left.begin(), others})) {
      group.axes = axes;
      Shapes raised = small;
      for (const auto& [input, axis] : axes) raised[input][axis] = large[input][axis];
      const std::optional<Shapes> after = Attempt(trial, raised);
      if (!after) continue;
      group.varies = true;
      Note(before, *after, group.SizeIn(small), group.SizeIn(large));
      break;
    }
    for (const Axis& taken : group.axes) {
      std::erase_if(
          left, [&](Axis each) { return each.input == taken.input && each.axis == taken.axis; });
    }
  }
}

void SizeRules::Note(const Shapes& before, const Shapes& after, std::int64_t from,
                     std::int64_t to) {
  for (std::size_t output = 0; output < rules_.size(); ++output) {
    for (std::size_t axis = 0; axis < rules_[output].size(); ++axis) {
      if (after[output][axis] == before[output][axis]) continue;
      Rule& rule = rules_[output][axis];
      rule.follows =
          rule.grows_with.empty() && before[output][axis] == from && after[output][axis] == to;
      rule.grows_with.emplace_back(groups_.size() - 1, from);
      rule.largest_seen = std::max(rule.largest_seen, after[output][axis]);
    }
  }
}

Dims SizeRules::Bound(std::size_t output, const Shapes& inputs) const {
  const Port& port = settings_->outputs[output];
  Dims shape = port.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != LANEWAY_ANY_SIZE) continue;
    const Rule* rule = rules_.empty() ? nullptr : &rules_[output][axis];
    if (rule != nullptr && rule->follows) {
      shape[axis] = groups_[rule->grows_with.front().first].SizeIn(inputs);
    } else if (rule == nullptr) {
      const bool rows = axis == 0 && settings_->rows_independent.value_or(false);
      const std::int64_t first = axis < inputs[0].size() ? inputs[0][axis] : 1;
      shape[axis] = port.bound != 0 && !rows ? port.bound : first;
    } else if (port.bound != 0) {
      shape[axis] = port.bound;
    } else {
      // In floating point, since a message with no rows may claim any length.
      auto size = static_cast<double>(rule->largest_seen);
      for (const auto& [group, from] : rule->grows_with) {
        const auto now = static_cast<double>(groups_[group].SizeIn(inputs));
        size *= std::max(1.0, std::ceil(now / static_cast<double>(from)));
      }
      shape[axis] = static_cast<std::int64_t>(std::min<double>(size, INT32_MAX));
    }
  }
  return shape;
}

}  // namespace laneway::pytorch

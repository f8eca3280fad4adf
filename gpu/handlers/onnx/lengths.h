// For a model whose lengths are padded: which of its inputs' lengths must be equal, and which of
// its outputs' sizes follow them.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "gpu/handlers/onnx/samples.h"

namespace laneway::onnx {

// An output's size that padding does not change, and that is not cut back.
inline constexpr std::int64_t kUncut = INT64_MAX;

class LengthRules {
 public:
  using Axis = std::pair<std::size_t, std::size_t>;  // A tensor, and one of its dimensions.
  using Group = std::vector<Axis>;

  // With no trials: all lengths are one, and every varying output size after the first follows it.
  static LengthRules Assume(const Ports& ports);
  // Lengths of one name are a group, or all are if the model refuses to let them differ. It raises
  // each group from its sizes in `small` to those in `large`, and throws if the model does not run.
  static LengthRules Learn(const Ports& ports, Sampler& sampler, const Shapes& small,
                           const Shapes& large);

  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

  // Throws unless each group's lengths are equal. Padding would hide what the model refuses.
  void Admit(const Ports& ports, const Shapes& inputs) const;
  // What an output's size is cut back to, or kUncut.
  [[nodiscard]] std::int64_t SizeOf(Axis output, const Shapes& inputs) const;

 private:
  bool Follow(Sampler& sampler, const Shapes& small, const Shapes& large);

  std::vector<Group> groups_;
  std::map<Axis, std::size_t> followers_;  // The group that each of these output sizes follows.
};

// The varying dimensions after the first.
LengthRules::Group LengthAxes(const std::vector<Port>& ports);

}  // namespace laneway::onnx

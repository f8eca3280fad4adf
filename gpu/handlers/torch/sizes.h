// How the sizes of a model's outputs follow from those of its inputs, learnt by running it.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "gpu/handlers/torch/settings.h"

namespace laneway::pytorch {

// Varying axes of the inputs that must all be the same size.
struct SizeGroup {
  [[nodiscard]] bool rows() const { return axes.front().axis == 0; }
  [[nodiscard]] std::int64_t SizeIn(const Shapes& inputs) const {
    return inputs[axes.front().input][axes.front().axis];
  }

  std::vector<Axis> axes;
  bool varies = false;  // Whether the model ran at a second size.
};

class SizeRules {
 public:
  // The shapes of the outputs for those of the inputs. Throws if the model refuses them.
  using Trial = std::function<Shapes(const Shapes&)>;

  // Knows nothing: an output's varying size is that of the first input.
  explicit SizeRules(const Settings& settings) : settings_(&settings) {}

  // Runs `small`, which must succeed, and then raises sizes, as few together as the model allows,
  // to those in `large`.
  void Learn(const Shapes& small, const Shapes& large, const Trial& trial);

  [[nodiscard]] const std::vector<SizeGroup>& groups() const { return groups_; }

  // Exact for a size that is constant or equals an input's, and otherwise generous.
  [[nodiscard]] Dims Bound(std::size_t output, const Shapes& inputs) const;

 private:
  struct Rule {
    std::int64_t largest_seen = 0;
    bool follows = false;  // Whether it equals the size of the one group that it grows with.
    // Each group that changed it, and that group's smaller size.
    std::vector<std::pair<std::size_t, std::int64_t>> grows_with;
  };

  void Note(const Shapes& before, const Shapes& after, std::int64_t from, std::int64_t to);

  const Settings* settings_;
  std::vector<SizeGroup> groups_;
  std::vector<std::vector<Rule>> rules_;  // By output and axis.
};

}  // namespace laneway::pytorch

// Trials of a model at load, on seeded inputs, that show what may be done to its messages.
#pragma once

#include <ATen/core/Generator.h>

#include <functional>
#include <string>
#include <vector>

#include "gpu/handlers/torch/network.h"
#include "gpu/handlers/torch/sizes.h"

namespace laneway::pytorch {

// One thread uses it, on libtorch's default stream. `network` must outlive it.
class Survey {
 public:
  explicit Survey(const Network& network);

  // Throws if the model does not run at all.
  [[nodiscard]] SizeRules LearnSizes();

  // These are empty if results stayed the same, within rounding; otherwise they say what changed.
  [[nodiscard]] std::string WhyRowsDepend();
  [[nodiscard]] std::string WhyPaddingShows(const SizeRules& rules);

 private:
  // Zeros can hide among values of both signs, as they do from a maximum.
  enum class Values { kMixed, kPositive, kNegative };

  [[nodiscard]] Shapes ShapesAt(std::int64_t rows, std::int64_t length) const;
  [[nodiscard]] Tensors Sample(const Shapes& shapes, Values values);
  [[nodiscard]] Tensors Try(const Tensors& inputs) const;
  // Throws unless the two agree.
  void Compare(const Tensors& expected, const Tensors& found, const std::string& change);
  // Runs `trial` on each kind of value. Empty, or what a trial threw.
  std::string Objection(const std::function<void(Values)>& trial);
  void CompareRows(Values values);
  void ComparePadded(const SizeRules& rules, Values values);

  const Network& network_;
  const Settings& settings_;
  double tolerance_;
  std::int64_t length_;  // The longest that is tried. Beyond a model's limit, a GPU may fault.
  at::Generator random_;
  std::vector<bool> compared_;  // For each output, whether a trial has seen a finite value in it.
};

}  // namespace laneway::pytorch

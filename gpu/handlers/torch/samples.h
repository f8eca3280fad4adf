// Seeded inputs for a model's trials.
#pragma once

#include <ATen/core/Generator.h>

#include "gpu/handlers/torch/network.h"
#include "gpu/handlers/trial_values.h"

namespace laneway::pytorch {

// One thread uses it. `network` must outlive it.
class Samples {
 public:
  explicit Samples(const Network& network);

  // The longer of the two lengths that trials use. Beyond a model's limit, a GPU may fault.
  [[nodiscard]] std::int64_t length() const { return length_; }

  // Shapes as near to these sizes as the file and the named sizes allow.
  [[nodiscard]] Shapes ShapesAt(std::int64_t rows, std::int64_t length) const;
  // `shapes` with these sizes, and with the sizes that follow from them.
  [[nodiscard]] Shapes Resized(Shapes shapes, const AxisSizes& sizes) const;
  // On the CPU.
  [[nodiscard]] Tensors Make(const Shapes& shapes, Values values);

 private:
  // A name takes its value from an axis in `leading`, or else from the first that has it.
  void ApplyNamedSizes(Shapes& shapes, const AxisSizes& leading = {}) const;
  void FillReals(at::Tensor& tensor, Values values);
  [[nodiscard]] at::Tensor MakeIntegers(const Port& port, const Dims& shape, Values values);

  const Network& network_;
  const Settings& settings_;
  std::int64_t length_;
  at::Generator random_;
};

}  // namespace laneway::pytorch

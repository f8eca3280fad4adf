// Trials of a model at load. They can disprove what its owner declares, and never prove it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpu/handlers/onnx/lengths.h"
#include "gpu/handlers/onnx/samples.h"

namespace laneway::onnx {

// One thread uses it. The arguments must outlive it.
class Survey {
 public:
  Survey(const Network& network, const Ports& ports, const Session& session);

  // Looks for a length that the model runs on, and returns the shapes of its outputs there. It is
  // no fault if there is none: a model may need particular sizes or values.
  std::vector<std::optional<Dims>> FindShapes();
  // For the warm-up.
  [[nodiscard]] Shapes SampleShapes() const { return sampler_.ShapesAt(1, length_); }

  // These throw, with what changed, unless results stay the same within rounding.
  void CheckRows();
  [[nodiscard]] LengthRules CheckPadding();

 private:
  void Compare(const Samples& expected, const Samples& found, const std::string& change);
  void CheckAllCompared();
  void CompareRows(Values values);
  void CompareNeighbours(Values own, std::initializer_list<Values> neighbours);
  void ComparePadded(const LengthRules& rules, std::int64_t from, std::int64_t to, Values values);

  const Settings& settings_;
  const Ports& ports_;
  Sampler sampler_;
  double tolerance_;
  std::int64_t length_;
  std::vector<bool> compared_;  // For each output, whether a trial has seen a finite value in it.
};

}  // namespace laneway::onnx

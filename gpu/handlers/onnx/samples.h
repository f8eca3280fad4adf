// Seeded inputs for a model's trials, and running the model on them.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "gpu/handlers/onnx/ports.h"
#include "gpu/handlers/trial_values.h"

namespace laneway::onnx {

// A tensor of any type but text, with its elements as doubles.
struct Sample {
  // This tensor from its origin on, cut or filled with zeros to a shape of the same rank.
  [[nodiscard]] Sample Resized(const Dims& to) const;
  [[nodiscard]] Sample Row(std::int64_t row) const;

  Dims shape;
  std::vector<double> values;
  bool absent = false;  // An optional output that has no value.
};

using Samples = std::vector<Sample>;

bool IsReal(LanewayType type);

// One thread uses it. The arguments must outlive it.
class Sampler {
 public:
  Sampler(const Network& network, const Ports& ports, const Session& session)
      : network_(network), ports_(ports), session_(session) {}

  // Shapes as near to these sizes as the declaration allows.
  [[nodiscard]] Shapes ShapesAt(std::int64_t rows, std::int64_t length) const;
  [[nodiscard]] Samples Make(const Shapes& shapes, Values values);

  // Throws if the model refuses the inputs.
  [[nodiscard]] Samples Run(const Samples& inputs) const;
  [[nodiscard]] std::optional<Samples> Attempt(const Samples& inputs) const;

 private:
  double MakeReal(Values values);
  double MakeInteger(LanewayType type, Values values);

  const Network& network_;
  const Ports& ports_;
  const Session& session_;
  std::mt19937_64 random_{1};
};

}  // namespace laneway::onnx

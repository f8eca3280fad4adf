// A tensor that clients and its model see in different shapes.
#pragma once

#include <string>

#include "core/tensor/tensor.h"

namespace laneway {

// Both shapes leave out the batch dimension, if there is one. Their sizes that vary correspond in
// order, and the fixed sizes between those have the same products.
struct Reshape {
  bool operator==(const Reshape&) const = default;

  [[nodiscard]] bool IsValid() const;
  // These take a shape that fits the other side, after any batch dimension.
  [[nodiscard]] Shape ForModel(ShapeView shape) const;
  [[nodiscard]] Shape ForClient(ShapeView shape) const;

  std::string tensor;
  Shape of_client;
  Shape of_model;
};

}  // namespace laneway

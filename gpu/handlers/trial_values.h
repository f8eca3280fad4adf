// The kinds of input on which the torch and onnx handlers try a model's declarations.
#pragma once

#include <cstdint>

namespace laneway {

// Zeros can hide among values of both signs, as they do from a maximum. The kinds from kTiny on are
// for a model that treats all rows by the scale of one.
enum class Values : std::uint8_t {
  kMixed,
  kPositive,
  kNegative,
  kTiny,
  kModerate,
  kHuge,
  kHugeNegative,
  kNan,
};

}  // namespace laneway

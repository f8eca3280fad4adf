// Rounding to half precision, inline for the inner loops that copy the GPU's arithmetic.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace laneway {

// The nearest half-precision number, ties to even; infinity beyond the range.
inline float RoundToHalf(float value) {
  const float size = std::abs(value);
  if (size >= 65520) return std::copysign(std::numeric_limits<float>::infinity(), value);
  // Adding a number 2^13 times as large pushes out the 13 bits that a half lacks.
  const auto power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) & 0x7F800000U);
  const float shifter = std::max(power, 0x1p-14F) * 0x1p13F;
  return std::copysign((size + shifter) - shifter, value);
}

}  // namespace laneway

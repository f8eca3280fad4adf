#include "core/tensor/short_floats.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace laneway {
namespace {

// Moves between the exponent bias of FP16 and that of FP32, subnormal numbers included.
constexpr float kHalfScale = 0x1p112F;
constexpr float kLeastHalf = 0x1p-24F;
constexpr float kLeastNormalHalf = 0x1p-14F;
constexpr unsigned kHalfShift = 13;
constexpr unsigned kBf16Shift = 16;
constexpr std::uint32_t kHalfSign = 0x8000;
constexpr std::uint32_t kHalfInfinity = 0x7C00;
constexpr std::uint16_t kShortNan = 0x7FFF;  // In FP16 and BF16 alike.

std::uint32_t ShiftToNearestEven(float value, unsigned shift) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1U)) >> shift;
}

}  // namespace

float FromHalf(std::uint32_t half) {
  const std::uint32_t magnitude = half & ~kHalfSign;
  float value = std::bit_cast<float>(magnitude << kHalfShift) * kHalfScale;
  if (magnitude >= kHalfInfinity) value = magnitude == kHalfInfinity ? INFINITY : NAN;
  return (half & kHalfSign) != 0 ? -value : value;
}

float FromBf16(std::uint32_t bits) { return std::bit_cast<float>(bits << kBf16Shift); }

std::uint16_t ToHalf(float value) {
  if (std::isnan(value)) return kShortNan;
  const float size = std::abs(value);
  // Scaling a subnormal number down would round it, and so round it twice in all.
  const std::uint32_t magnitude = size < kLeastNormalHalf
                                      ? static_cast<std::uint32_t>(std::rint(size / kLeastHalf))
                                      : ShiftToNearestEven(size / kHalfScale, kHalfShift);
  return static_cast<std::uint16_t>(std::min(magnitude, kHalfInfinity) |
                                    (std::signbit(value) ? kHalfSign : 0));
}

std::uint16_t ToBf16(float value) {
  if (std::isnan(value)) return kShortNan;
  return static_cast<std::uint16_t>(ShiftToNearestEven(value, kBf16Shift));
}

}  // namespace laneway

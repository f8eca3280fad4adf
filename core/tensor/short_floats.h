// FP16 and BF16, as their bits.
#pragma once

#include <cstdint>

namespace laneway {

float FromHalf(std::uint32_t half);
float FromBf16(std::uint32_t bits);

// These round to the nearest value, and give an infinity beyond the largest.
std::uint16_t ToHalf(float value);
std::uint16_t ToBf16(float value);

}  // namespace laneway

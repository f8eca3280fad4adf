// The inputs on which the torch and onnx handlers try a model's declarations, and the differences
// that those trials allow.
#pragma once

#include <array>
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

inline constexpr std::array kOrdinaryValues = {Values::kMixed, Values::kPositive,
                                               Values::kNegative};
inline constexpr double kExtremeScale = 1e4;      // Within FP16.
inline constexpr int kModerateScale = 100;        // Within INT8.
inline constexpr std::int64_t kTrialLength = 16;  // Of a model that declares no lengths.
inline constexpr std::int64_t kMinTrialLength = 4;
inline constexpr int kLabelRepeats = 16;

// As a share of an output's L2 norm. Another shape runs other kernels, which round differently.
inline double RoundingOf(bool uses_bf16, bool uses_fp16, bool on_gpu) {
  if (uses_bf16) return 4e-2;
  if (uses_fp16) return 1e-2;
  return on_gpu ? 3e-3 : 1e-4;  // A GPU multiplies in TF32.
}

}  // namespace laneway

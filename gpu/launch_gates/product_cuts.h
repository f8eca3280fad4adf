// Chooses the pieces of a matrix product. Arithmetic only: it needs no GPU.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gpu/launch_gates/launch_gates.h"

namespace laneway::gates {

// In cuBLAS's words: `batch` results of m rows and n columns, whose elements each sum k terms.
struct ProductSize {
  bool operator==(const ProductSize&) const = default;

  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  std::int64_t batch = 1;
};

// n and the batch can always be cut.
struct CutAxes {
  bool m = true;
  bool k = false;
};

// The size of the pieces, when about `pieces` are wanted. The last along each axis may be smaller.
//
// An SM computes one tile of the result at a time, so a product runs in waves, and a piece that
// leaves its last wave half empty wastes that half. Where even one wave is too long, k is cut.
// Failing that, the piece is halved, and cuBLAS fills a wave with tiles of half the size, a little
// slower.
inline ProductSize PieceOf(const ProductSize& whole, std::int64_t pieces, std::int64_t sms,
                           CutAxes axes) {
  // A tile. Cuts at its multiples also keep every piece as aligned as the whole.
  constexpr std::int64_t kAlong = 256;
  constexpr std::int64_t kAcross = 128;
  constexpr std::int64_t kLeastK = 1024;
  constexpr double kWavesPerLaunch = 0.1;
  ProductSize piece = whole;
  if (pieces <= 1) return piece;
  const bool cuts_m = axes.m && whole.m > whole.n;
  const std::int64_t steps_in_one = DivideRoundingUp(cuts_m ? whole.m : whole.n, kAlong);
  const std::int64_t tiles_across = DivideRoundingUp(cuts_m ? whole.n : whole.m, kAcross);
  const bool cuts_batch =
      whole.batch >= pieces || (whole.batch > 1 && steps_in_one * tiles_across < 2 * sms);
  const std::int64_t steps = cuts_batch ? whole.batch : steps_in_one;
  const std::int64_t tiles_in_step = tiles_across * (cuts_batch ? steps_in_one : 1);
  if (!cuts_batch) pieces = DivideRoundingUp(pieces, whole.batch);

  const auto cost = [&](std::int64_t width) {
    const std::int64_t waves = (steps / width * DivideRoundingUp(width * tiles_in_step, sms)) +
                               DivideRoundingUp(steps % width * tiles_in_step, sms);
    return static_cast<double>(waves) +
           (kWavesPerLaunch * static_cast<double>(DivideRoundingUp(steps, width)));
  };
  const std::int64_t one_wave = DivideRoundingUp(sms, tiles_in_step);
  const std::int64_t widest = std::min(steps, std::max(one_wave, 4 * steps / (3 * pieces)));
  std::int64_t best = widest;
  for (std::int64_t width = widest; 2 * width >= widest; --width) {
    if (cost(width) < cost(best)) best = width;
  }
  piece.batch = cuts_batch ? best : 1;
  if (cuts_batch) return piece;
  const std::int64_t tiles = best * tiles_in_step;
  const bool fills_one_wave = tiles <= sms && 4 * tiles > 3 * sms;
  const bool too_long = 2 * pieces >= 3 * DivideRoundingUp(steps, best);
  if (!axes.k && fills_one_wave && too_long && best % 2 == 0) best /= 2;
  std::int64_t& size = cuts_m ? piece.m : piece.n;
  size = std::min(size, best * kAlong);
  if (const std::int64_t more = pieces / DivideRoundingUp(steps, best); axes.k && more >= 2) {
    const std::int64_t depth = DivideRoundingUp(whole.k, more * kAlong) * kAlong;
    piece.k = std::min(whole.k, std::max(depth, kLeastK));
  }
  return piece;
}

}  // namespace laneway::gates

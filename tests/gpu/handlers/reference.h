// What the built-in models compute, in float64, written from docs/models.md alone.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace laneway::test {

// Elements `first` to `first + count - 1` of a stream.
std::vector<float> Seeded(std::uint64_t seed, std::uint64_t stream, float scale, std::int64_t count,
                          std::int64_t first = 0);

// Uniform in [-1, 1).
std::vector<float> RandomValues(std::int64_t count, unsigned seed = 1);

// Positions in a cube, and masses from 0.5 to 1.5.
std::vector<float> RandomBodies(std::int64_t count);

struct Linear {
  std::vector<float> weights;
  std::vector<float> bias;  // One for each output.
};

std::vector<Linear> SeededLayers(std::int64_t features, std::int64_t width, std::int64_t depth,
                                 std::uint64_t seed);

std::vector<double> Forward(const std::vector<Linear>& layers, std::span<const float> x);

std::vector<double> Acceleration(std::span<const float> bodies, std::size_t body);

double InnerProduct(std::span<const float> a, std::span<const float> b);

// |got - wanted| / |wanted|, in the L2 norm; infinite if the sizes differ.
double RelativeError(std::span<const float> got, std::span<const double> wanted);

}  // namespace laneway::test

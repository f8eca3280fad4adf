#include "tests/gpu/handlers/reference.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

namespace laneway::test {
namespace {

std::uint64_t Hash(std::uint64_t key, std::uint64_t index) {
  std::uint64_t z = key + ((index + 1) * 0x9E3779B97F4A7C15);
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

}  // namespace

std::vector<float> Seeded(std::uint64_t seed, std::uint64_t stream, float scale, std::int64_t count,
                          std::int64_t first) {
  const std::uint64_t key = Hash(seed, stream);
  std::vector<float> values(count);
  for (float& value : values) {
    value =
        static_cast<float>(((static_cast<double>(Hash(key, first++) >> 40) / 0x1p23) - 1) * scale);
  }
  return values;
}

std::vector<float> RandomValues(std::int64_t count, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(generator);
  return values;
}

std::vector<float> RandomBodies(std::int64_t count) {
  std::vector<float> bodies = RandomValues(4 * count);
  for (std::size_t mass = 3; mass < bodies.size(); mass += 4) bodies[mass] = 1 + (bodies[mass] / 2);
  return bodies;
}

std::vector<Linear> SeededLayers(std::int64_t features, std::int64_t width, std::int64_t depth,
                                 std::uint64_t seed) {
  std::vector<std::int64_t> sizes(depth + 1, width);
  sizes.front() = sizes.back() = features;
  std::vector<Linear> layers;
  for (std::int64_t i = 0; i < depth; ++i) {
    const auto scale = static_cast<float>(1.1 * std::sqrt(3 / static_cast<double>(sizes[i])));
    layers.push_back({Seeded(seed, 2 * i, scale, sizes[i] * sizes[i + 1]),
                      Seeded(seed, (2 * i) + 1, 1.0F / 32, sizes[i + 1])});
  }
  return layers;
}

std::vector<double> Forward(const std::vector<Linear>& layers, std::span<const float> x) {
  std::vector<double> values(x.begin(), x.end());
  for (const Linear& layer : layers) {
    const std::size_t inputs = layer.weights.size() / layer.bias.size();
    std::vector<double> next;
    for (std::size_t row = 0; row < values.size(); row += inputs) {
      const float* weights = layer.weights.data();
      for (const double bias : layer.bias) {
        next.push_back(
            std::tanh(std::inner_product(weights, weights + inputs, &values[row], bias)));
        weights += inputs;
      }
    }
    values = std::move(next);
  }
  return values;
}

std::vector<double> Acceleration(std::span<const float> bodies, std::size_t body) {
  std::vector<double> sum(3);
  for (std::size_t other = 0; other < bodies.size(); other += 4) {
    const auto d = [&](int axis) {
      return double{bodies[other + axis]} - bodies[(4 * body) + axis];
    };
    const double cubed = std::pow((d(0) * d(0)) + (d(1) * d(1)) + (d(2) * d(2)) + 1e-4, 1.5);
    for (int axis = 0; axis < 3; ++axis) sum[axis] += bodies[other + 3] * d(axis) / cubed;
  }
  return sum;
}

double InnerProduct(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

double RelativeError(std::span<const float> got, std::span<const double> wanted) {
  if (got.size() != wanted.size()) return std::numeric_limits<double>::infinity();
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    size += wanted[i] * wanted[i];
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

}  // namespace laneway::test

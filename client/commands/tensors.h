// Making a tensor that fits a model's input. Errors are the user's to fix, and say how.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "laneway/client/messages.h"

namespace laneway::client {

using Dimensions = std::vector<std::int64_t>;

std::string DescribeTensor(const TensorMetadata& tensor);  // "'x' FP32 [-1,512]"
std::string DescribeTensors(const std::vector<TensorMetadata>& tensors);

absl::StatusOr<Dimensions> ParseDimensions(std::string_view text);  // "4096x512" or "4096,512"

absl::Status CheckFits(const TensorMetadata& input, const Dimensions& shape);

// The input's shape with `rows`, if given, as its first dimension. The rest may still vary.
absl::StatusOr<Dimensions> WithRows(const TensorMetadata& input, std::optional<std::int64_t> rows);

// `pattern` with 1 for each dimension that varies.
Dimensions SmallestShape(Dimensions pattern);

enum class Signs : std::uint8_t { kBoth, kPositive };

// Floating-point numbers have magnitudes up to 1; UINT8 and BYTES, which carry opaque messages, are
// random too. Other integers are all 1, which is valid as an index, a token and a mask.
absl::StatusOr<Tensor> RandomTensor(const TensorMetadata& input, const Dimensions& shape,
                                    Signs signs, std::mt19937_64& random);

// An array that lacks only the input's first dimension becomes one row.
absl::StatusOr<Tensor> ReadNpyTensor(const TensorMetadata& input,
                                     const std::filesystem::path& file);

}  // namespace laneway::client

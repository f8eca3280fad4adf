// The inputs of operators whose values are lengths or offsets, and what bounds each of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/onnx_model.pb.h"

namespace laneway::onnx {

// What a value may be. A size is that of the use's axis. `table` and `other` are two more inputs of
// the node, and `scalar` is an input that ONNX Runtime reads on the host.
enum class Bound : std::uint8_t {
  kIndex,           // Below the table's size.
  kLength,          // Up to the table's size.
  kOffset,          // Up to the table's size, less the other's.
  kSingleOffset,    // The same for a scalar or a vector. A matrix has a position for each token.
  kCircularOffset,  // Of any size to which the other's can be added.
  kTokens,          // Anything, but a row may not have more values than the table's size.
  // For these the table holds the new keys of an attention, and the other holds its past keys.
  kKeyCount,          // Up to the number of keys, for a vector. A matrix is a mask of 0 and 1.
  kLastKey,           // The position of the last new key, below the total length in `scalar`.
  kLastKeyOfAWindow,  // The same, where the past holds only the latest keys.
};

// Whether it puts any limit on values of this rank.
inline bool BoundsRank(Bound bound, std::size_t rank) {
  return rank <= 1 || (bound != Bound::kSingleOffset && bound != Bound::kKeyCount);
}

// Inputs are given by their places among the node's.
struct LengthUse {
  Bound bound;
  int values;
  int table;
  std::optional<int> other = std::nullopt;
  std::optional<int> scalar = std::nullopt;
  std::int64_t axis = -2;
  bool read_on_host = false;  // Even by the operator's GPU kernel.
};

// The node has every input that these name.
std::vector<LengthUse> LengthUsesOf(const file::Node& node);

// What a client is told is wrong, to follow the name of the input or the node.
std::string FaultOf(const file::Node& node, const LengthUse& use);

}  // namespace laneway::onnx

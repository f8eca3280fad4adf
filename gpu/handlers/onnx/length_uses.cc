#include "gpu/handlers/onnx/length_uses.h"

#include <algorithm>

#include "core/base/text.h"
#include "gpu/handlers/onnx/nodes.h"

namespace laneway::onnx {
namespace {

using enum Bound;

std::vector<LengthUse> StandardUses(const file::Node& node) {
  const std::string& type = node.op_type();
  if (type == "Attention") return {{.bound = kLength, .values = 6, .table = 1}};
  if (type == "TensorScatter") {
    const file::Attribute* mode = AttributeOf(node, "mode");
    const Bound bound = mode != nullptr && mode->text() == "circular" ? kCircularOffset : kOffset;
    const std::int64_t axis = IntegerOf(node, "axis", -2);
    return {{.bound = bound, .values = 2, .table = 0, .other = 1, .axis = axis}};
  }
  if (type == "ReverseSequence") {
    return {{.bound = kLength, .values = 1, .table = 0, .axis = IntegerOf(node, "time_axis", 0)}};
  }
  if (type == "RNN" || type == "GRU" || type == "LSTM") {
    const std::int64_t axis = IntegerOf(node, "layout", 0);
    return {{.bound = kLength, .values = 4, .table = 0, .axis = axis, .read_on_host = true}};
  }
  return {};
}

LengthUse PastLength() {
  return {.bound = kOffset, .values = 6, .table = 4, .other = 0, .read_on_host = true};
}

LengthUse Beams(int input) { return {.bound = kIndex, .values = input, .table = input, .axis = 1}; }

// ONNX Runtime validates the past length of both kinds of MultiHeadAttention itself.
std::vector<LengthUse> MicrosoftUses(const file::Node& node) {
  const std::string& type = node.op_type();
  const int keys = HasInput(node, 1) ? 1 : 0;  // They may be packed with the queries.
  if (type == "Attention") {
    LengthUse mask{.bound = kKeyCount, .values = 3, .table = 0, .other = 4};
    if (IntegerOf(node, "past_present_share_buffer", 0) == 0) return {mask};
    mask.scalar = 6;
    return {PastLength(), mask};
  }
  if (type == "QAttention") return {{.bound = kKeyCount, .values = 5, .table = 0, .other = 8}};
  if (type == "QOrderedAttention") {
    return {{.bound = kKeyCount, .values = 17, .table = 0, .other = 18}};
  }
  if (type == "MultiHeadAttention") {
    return {{.bound = kKeyCount, .values = 4, .table = keys, .other = 6, .scalar = 8}, Beams(9)};
  }
  if (type == "DecoderMaskedMultiHeadAttention") return {Beams(9)};
  if (type == "DecoderMaskedSelfAttention") return {PastLength(), Beams(8)};
  // Padded queries have other bounds. ONNX Runtime validates those on the CPU.
  if (type == "GroupQueryAttention" && !HasInput(node, kQueryLengthsInput)) {
    const bool slides = IntegerOf(node, "sliding_window_cache", 0) != 0;
    const Bound bound = slides ? kLastKeyOfAWindow : kLastKey;
    return {{.bound = bound, .values = 5, .table = keys, .other = 3, .scalar = 6}};
  }
  if (type == "RotaryEmbedding") {
    return {{.bound = kSingleOffset, .values = 1, .table = 2, .other = 0}};
  }
  if (type == "EmbedLayerNormalization" && !HasInput(node, 8)) {
    return {{.bound = kTokens, .values = 0, .table = 3}};
  }
  if (type == "RemovePadding") return {{.bound = kLength, .values = 1, .table = 0}};
  if (type == "NGramRepeatBlock") return {{.bound = kIndex, .values = 0, .table = 1, .axis = 1}};
  return {};
}

}  // namespace

std::vector<LengthUse> LengthUsesOf(const file::Node& node) {
  std::vector<LengthUse> uses =
      node.domain() == kMicrosoft ? MicrosoftUses(node) : StandardUses(node);
  std::erase_if(uses, [&](const LengthUse& use) {
    return !HasInput(node, use.values) || !HasInput(node, use.table);
  });
  for (LengthUse& use : uses) {
    if (use.other && !HasInput(node, *use.other)) use.other.reset();
    if (use.scalar && !HasInput(node, *use.scalar)) use.scalar.reset();
  }
  return uses;
}

std::string FaultOf(const file::Node& node, const LengthUse& use) {
  const std::string table = Quote(node.input(use.table));
  switch (use.bound) {
    case kIndex:
      return Cat("has an index outside dimension ", use.axis, " of tensor ", table);
    case kLength:
      return Cat("has a length that is negative or beyond that of tensor ", table);
    case kOffset:
    case kSingleOffset:
      return Cat("has an offset that puts the sequence outside tensor ", table);
    case kCircularOffset:
      return Cat("has an offset into tensor ", table, " that is negative or overflows");
    case kTokens:
      return Cat("has more tokens than table ", table, " has positions");
    case kKeyCount:
      return "has a length that is negative or beyond the number of keys";
    case kLastKey:
    case kLastKeyOfAWindow:
      break;
  }
  return "has a length that does not fit the new keys, the past keys and the total length";
}

}  // namespace laneway::onnx

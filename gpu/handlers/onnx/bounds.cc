#include "gpu/handlers/onnx/bounds.h"

#include <algorithm>

#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

constexpr Interval kAnyValue = {INT64_MIN, INT64_MAX};

std::int64_t SizeAlong(const Dims& dims, std::int64_t axis) {
  const std::int64_t rank = std::ssize(dims);
  if (axis < -rank || axis >= rank) Refuse("a tensor of rank ", rank, " has no axis ", axis);
  return dims[axis < 0 ? axis + rank : axis];
}

// Only keys of rank 4 have their heads before their tokens.
std::int64_t NewKeys(const Operands& operands) {
  return SizeAlong(operands.table, operands.table.size() == 4 ? 2 : 1);
}

std::int64_t PastCapacity(const Operands& operands) {
  return operands.other ? SizeAlong(*operands.other, -2) : 0;
}

Interval KeyCounts(const Operands& operands, bool on_gpu) {
  // In this form the lengths are followed by where each row's queries and keys start. The CPU's
  // kernels ignore those starts.
  if (operands.values == Dims{(3 * SizeAlong(operands.table, 0)) + 2}) {
    if (on_gpu) Refuse("an attention mask of 3 * rows + 2 offsets cannot be checked on a GPU");
    return {0, INT64_MAX};
  }
  const std::int64_t capacity = PastCapacity(operands);
  const std::int64_t past = std::min(operands.scalar.value_or(capacity), capacity);
  return {0, past + NewKeys(operands) + 1};
}

// Only a first prompt, which is the whole sequence, may end in padding.
Interval LastKeys(const Operands& operands, bool slides) {
  const std::int64_t added = NewKeys(operands);
  const std::int64_t total = operands.scalar.value_or(0);
  return {added == total ? 0 : std::max<std::int64_t>(added - 1, 0),
          slides ? total : std::min(total, PastCapacity(operands) + added)};
}

}  // namespace

Interval IntervalOf(Bound bound, std::int64_t axis, const Operands& operands, bool on_gpu) {
  if (!BoundsRank(bound, operands.values.size())) return kAnyValue;
  const auto size = [&] { return SizeAlong(operands.table, axis); };
  const auto added = [&] { return operands.other ? SizeAlong(*operands.other, axis) : 0; };
  switch (bound) {
    case Bound::kIndex:
      return {0, size()};
    case Bound::kLength:
      return {0, size() + 1};
    case Bound::kOffset:
    case Bound::kSingleOffset:
      return {0, size() - added() + 1};
    case Bound::kCircularOffset:
      return {0, INT64_MAX - added()};
    case Bound::kTokens:
      return SizeAlong(operands.values, -1) <= size() ? kAnyValue : Interval{};
    case Bound::kKeyCount:
      return KeyCounts(operands, on_gpu);
    case Bound::kLastKey:
    case Bound::kLastKeyOfAWindow:
      break;
  }
  return LastKeys(operands, bound == Bound::kLastKeyOfAWindow);
}

}  // namespace laneway::onnx

#include "core/tensor/reshape.h"

#include <algorithm>
#include <optional>

namespace laneway {
namespace {

// The count of elements before each size that varies, and after the last. Nothing on an overflow.
std::optional<std::vector<std::uint64_t>> FixedRuns(ShapeView shape) {
  std::vector<std::uint64_t> runs;
  for (auto first = shape.begin();;) {
    const auto last = std::find(first, shape.end(), kAnySize);
    const absl::StatusOr<std::uint64_t> count = ElementCount({first, last});
    if (!count.ok()) return std::nullopt;
    runs.push_back(*count);
    if (last == shape.end()) return runs;
    first = last + 1;
  }
}

Shape ChangeShape(ShapeView shape, ShapeView from, ShapeView to) {
  if (shape.size() < from.size()) return {shape.begin(), shape.end()};
  const ShapeView rest = shape.last(from.size());
  Shape changed(shape.begin(), shape.end() - std::ssize(from));
  std::size_t axis = 0;
  for (const std::int64_t size : to) {
    while (size == kAnySize && from[axis] != kAnySize) ++axis;
    changed.push_back(size == kAnySize ? rest[axis++] : size);
  }
  return changed;
}

}  // namespace

bool Reshape::IsValid() const {
  const auto runs = FixedRuns(of_client);
  return runs && runs == FixedRuns(of_model);
}

Shape Reshape::ForModel(ShapeView shape) const { return ChangeShape(shape, of_client, of_model); }

Shape Reshape::ForClient(ShapeView shape) const { return ChangeShape(shape, of_model, of_client); }

}  // namespace laneway

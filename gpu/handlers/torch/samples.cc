#include "gpu/handlers/torch/samples.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <limits>

namespace laneway::pytorch {
namespace {

constexpr std::int64_t kMaxRows = 4;

bool IsHuge(Values values) { return values == Values::kHuge || values == Values::kHugeNegative; }

}  // namespace

Samples::Samples(const Network& network)
    : network_(network),
      settings_(network.settings()),
      length_(settings_.lengths && !settings_.lengths->empty() ? settings_.lengths->front()
                                                               : kTrialLength),
      random_(at::detail::createCPUGenerator(/*seed_val=*/1)) {
  length_ = std::min(std::max(length_, kMinTrialLength), settings_.max_length);
}

// Short sizes are moved as a whole into the range that the file allows, so that they still differ.
Shapes Samples::ShapesAt(std::int64_t rows, std::int64_t length) const {
  Shapes shapes;
  for (const Port& input : settings_.inputs) {
    Dims& shape = shapes.emplace_back(input.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != LANEWAY_ANY_SIZE) continue;
      const SizeRange range = network_.program().RangeOf({shapes.size() - 1, axis});
      std::int64_t size = axis == 0 ? rows : length;
      if (size <= (axis == 0 ? kMaxRows : length_)) {
        size += std::max<std::int64_t>(range.least - (axis == 0 ? 1 : length_ / 2), 0);
        size -= axis == 0 ? 0 : std::max<std::int64_t>(length_ - range.most, 0);
      }
      shape[axis] = std::clamp(size, range.least, range.most);
    }
  }
  network_.program().Conform(shapes);
  ApplyNamedSizes(shapes);
  network_.program().Conform(shapes);
  return shapes;
}

Shapes Samples::Resized(Shapes shapes, const AxisSizes& sizes) const {
  const auto resize = [&] {
    for (const auto& [axis, size] : sizes) shapes[axis.input][axis.axis] = size;
    ApplyNamedSizes(shapes, sizes);
  };
  resize();
  network_.program().Conform(shapes);
  resize();  // Conforming rounds up a size that the model divides.
  return shapes;
}

void Samples::ApplyNamedSizes(Shapes& shapes, const AxisSizes& leading) const {
  SizeValues values;
  for (const auto& [input, axis, formula] : settings_.named_sizes) {
    const std::vector<std::string> names = formula.Names();
    if (names.size() != 1) continue;
    const std::int64_t offset = formula.Evaluate({{names[0], 0}}).value_or(0);
    const std::int64_t scale = formula.Evaluate({{names[0], 1}}).value_or(1) - offset;
    const std::int64_t value = (shapes[input][axis] - offset) / std::max<std::int64_t>(scale, 1);
    if (values.contains(names[0]) && !leading.contains({input, axis})) continue;
    values[names[0]] = std::max<std::int64_t>(value, 1);
  }
  for (const auto& [input, axis, formula] : settings_.named_sizes) {
    shapes[input][axis] = std::max<std::int64_t>(formula.Evaluate(values).value_or(1), 0);
  }
}

void Samples::FillReals(at::Tensor& tensor, Values values) {
  tensor.uniform_(values == Values::kMixed ? -1 : 0.25, 1, random_);
  if (values == Values::kNegative || values == Values::kHugeNegative) tensor.neg_();
  if (values == Values::kTiny) tensor.div_(kExtremeScale);
  if (network_.program().IndexesByValue()) return;
  if (values == Values::kModerate) tensor.mul_(kModerateScale);
  if (IsHuge(values)) tensor.mul_(kExtremeScale);
  if (values == Values::kNan) {
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    tensor.masked_fill_(tensor.gt(0.8), kNan);
    if (tensor.dim() > 1) tensor.flatten(1).slice(1, 0, 1).fill_(kNan);
  }
}

// Unless their range is known, ordinary integers are 0 or 1: those suit a mask and any table.
at::Tensor Samples::MakeIntegers(const Port& port, const Dims& shape, Values values) {
  const at::ScalarType type = TorchType(port.type);
  at::Tensor tensor = at::zeros(shape, at::kLong);
  const bool unlimited =
      port.below == 0 && type != at::kBool && !network_.program().IndexesByValue();
  if (unlimited && values == Values::kModerate) {
    return tensor.random_(2, kModerateScale, random_).to(type);
  }
  if (unlimited && IsHuge(values)) {
    // Narrowing keeps the low bits, which cover the narrow type's range.
    return tensor.random_(INT64_MIN, std::nullopt, random_).to(type);
  }
  const std::int64_t below =
      values == Values::kTiny ? std::min<std::int64_t>(port.below, 2) : port.below;
  const bool with_zeros = values == Values::kMixed || values == Values::kTiny || below == 1;
  tensor.random_(with_zeros ? 0 : 1, below != 0 ? below : 2, random_);
  // A row that a mask hides wholly has no meaningful result.
  if (port.below == 0 && tensor.dim() > 1) tensor.slice(1, 0, 1).fill_(1);
  return tensor.to(type);
}

Tensors Samples::Make(const Shapes& shapes, Values values) {
  Tensors tensors;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Port& port = settings_.inputs[i];
    if (port.type == LANEWAY_BYTES) {
      tensors.push_back(PackText(std::vector<std::string>(c10::multiply_integers(shapes[i]), "1")));
    } else if (c10::isFloatingType(TorchType(port.type))) {
      at::Tensor tensor = at::zeros(shapes[i], at::kDouble);
      FillReals(tensor, values);
      tensors.push_back(tensor.to(TorchType(port.type)));
    } else {
      tensors.push_back(MakeIntegers(port, shapes[i], values));
    }
  }
  return tensors;
}

}  // namespace laneway::pytorch

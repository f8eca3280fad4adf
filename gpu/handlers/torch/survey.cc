#include "gpu/handlers/torch/survey.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

constexpr std::int64_t kUsualLength = 16;

// As a share of an output's L2 norm. Another shape runs other kernels, which round differently.
double RoundingOf(const Network& network) {
  const auto uses = [&](LanewayType type) {
    return network.program().Holds(TorchType(type)) ||
           std::ranges::count(network.settings().inputs, type, &Port::type) != 0 ||
           std::ranges::count(network.settings().outputs, type, &Port::type) != 0;
  };
  if (uses(LANEWAY_BF16)) return 4e-2;
  if (uses(LANEWAY_FP16)) return 1e-2;
  return network.device().is_cuda() ? 3e-3 : 1e-4;  // cuDNN convolves in TF32.
}

// The part of `tensor` that starts at its origin and has this shape, or as much of it as there is.
at::Tensor Corner(at::Tensor tensor, at::IntArrayRef shape) {
  for (std::int64_t axis = 0; axis < tensor.dim(); ++axis) {
    tensor = tensor.slice(axis, 0, shape[static_cast<std::size_t>(axis)]);
  }
  return tensor;
}

Tensors Padded(const Tensors& tensors, const Shapes& shapes) {
  Tensors padded;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    padded.push_back(at::zeros(shapes[i], tensors[i].options()));
    Corner(padded.back(), tensors[i].sizes()).copy_(tensors[i]);
  }
  return padded;
}

Tensors Rows(const Tensors& tensors, std::int64_t first, std::int64_t count) {
  Tensors rows;
  for (const at::Tensor& tensor : tensors) rows.push_back(tensor.slice(0, first, first + count));
  return rows;
}

}  // namespace

Survey::Survey(const Network& network)
    : network_(network),
      settings_(network.settings()),
      tolerance_(settings_.tolerance > 0 ? settings_.tolerance : RoundingOf(network)),
      length_(settings_.lengths && !settings_.lengths->empty() ? settings_.lengths->front()
                                                               : kUsualLength),
      random_(at::detail::createCPUGenerator(/*seed_val=*/1)) {
  length_ = std::min(std::max<std::int64_t>(length_, 4), settings_.max_length);
}

// Sizes are moved as a whole into the range that the file allows, so that they still differ.
Shapes Survey::ShapesAt(std::int64_t rows, std::int64_t length) const {
  Shapes shapes;
  for (const Port& input : settings_.inputs) {
    Dims& shape = shapes.emplace_back(input.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != LANEWAY_ANY_SIZE) continue;
      const SizeRange range = network_.program().RangeOf({shapes.size() - 1, axis});
      const std::int64_t wanted = axis == 0 ? rows : length;
      const std::int64_t shortest = axis == 0 ? 1 : length_ / 2;
      const std::int64_t longest = axis == 0 ? 4 : length_;
      const std::int64_t up = std::max<std::int64_t>(range.least - shortest, 0);
      const std::int64_t down = axis == 0 ? 0 : std::max<std::int64_t>(longest - range.most, 0);
      shape[axis] = std::clamp(wanted + up - down, range.least, range.most);
    }
  }
  return shapes;
}

// Integers are 0 or 1 unless their range is known: those suit a mask and any embedding table.
Tensors Survey::Sample(const Shapes& shapes, Values values) {
  Tensors tensors;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Port& port = settings_.inputs[i];
    const at::ScalarType type = TorchType(port.type);
    at::Tensor tensor = at::zeros(shapes[i], at::kDouble);
    if (c10::isFloatingType(type)) {
      tensor.uniform_(values == Values::kMixed ? -1 : 0.25, 1, random_);
      if (values == Values::kNegative) tensor.neg_();
    } else {
      const std::int64_t below = port.below != 0 ? port.below : 2;
      tensor.random_(values == Values::kMixed || below == 1 ? 0 : 1, below, random_);
      // A row that a mask hides wholly has no meaningful result.
      if (port.below == 0 && tensor.dim() > 1) tensor.slice(1, 0, 1).fill_(1);
    }
    tensors.push_back(tensor.to(type));
  }
  return tensors;
}

Tensors Survey::Try(const Tensors& inputs) const {
  network_.program().Admit(ShapesOf(inputs));
  Tensors copies;
  for (const at::Tensor& input : inputs) {
    copies.push_back(at::zeros(input.sizes(), input.options().device(network_.device())));
    copies.back().copy_(input);
  }
  Tensors outputs = network_.Run(copies, nullptr);
  for (at::Tensor& output : outputs) output = output.cpu();
  return outputs;
}

void Survey::Compare(const Tensors& expected, const Tensors& found, const std::string& change) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::string changed = Text(change, " changes output '", settings_.outputs[i].name, "'");
    if (expected[i].sizes() != found[i].sizes()) Refuse(changed, " in shape");
    const at::Tensor a = expected[i].to(at::kDouble);
    const at::Tensor b = found[i].to(at::kDouble);
    if (a.numel() == 0 || a.isfinite().any().item<bool>()) compared_[i] = true;
    const at::Tensor same = a.eq(b).logical_or(a.isnan().logical_and(b.isnan()));
    const auto error = a.sub(b).masked_fill(same, 0).norm().item<double>();
    const auto size = a.nan_to_num(0, 0, 0).norm().item<double>();
    if (!(error <= (expected[i].is_floating_point() ? tolerance_ * size : 0))) {
      Refuse(changed, " by ", static_cast<float>(error / size), " of its norm");
    }
  }
}

SizeRules Survey::LearnSizes() {
  SizeRules rules(settings_);
  // Nothing is 1, which would broadcast where sizes ought to match.
  const Shapes small = ShapesAt(2, length_ / 2);
  try {
    rules.Learn(small, ShapesAt(4, length_), [this](const Shapes& shapes) {
      return Explained([&] { return ShapesOf(Try(Sample(shapes, Values::kMixed))); });
    });
  } catch (const HandlerError& failure) {
    std::string tried;
    for (const Dims& shape : small) tried += ' ' + FormatDims(shape);
    throw HandlerError(failure.status(),
                       Text("a trial on ", network_.device(), " with inputs of", tried,
                            " failed: ", failure.what(),
                            " (if the model needs particular inputs, set options.probe to false)"));
  }
  return rules;
}

void Survey::CompareRows(Values values) {
  const Tensors inputs = Sample(ShapesAt(3, length_), values);
  const std::int64_t rows = inputs[0].size(0);
  const Tensors together = Try(inputs);
  for (const at::Tensor& output : together) {
    if (output.size(0) != rows) Refuse("an output does not have a row for each row of input");
  }
  Compare(together, Try(inputs), "running it again (was it traced in training mode?)");
  for (const std::int64_t row : {std::int64_t{0}, rows - 1}) {
    Compare(Try(Rows(inputs, row, 1)), Rows(together, row, 1), "joining rows");
  }
  const Tensors padded = Try(Padded(inputs, ShapesAt(4, length_)));
  Compare(together, Rows(padded, 0, rows), "a row of zeros");
}

std::string Survey::Objection(const std::function<void(Values)>& trial) {
  compared_.assign(settings_.outputs.size(), false);
  try {
    for (const Values values : {Values::kMixed, Values::kPositive, Values::kNegative}) {
      Explained([&] { trial(values); });
    }
  } catch (const HandlerError& failure) {
    return failure.what();
  }
  for (std::size_t i = 0; i < compared_.size(); ++i) {
    if (!compared_[i])
      return Text("no trial gave output '", settings_.outputs[i].name, "' a finite value");
  }
  return "";
}

std::string Survey::WhyRowsDepend() {
  return Objection([this](Values values) { CompareRows(values); });
}

void Survey::ComparePadded(const SizeRules& rules, Values values) {
  // An odd length as well, in case the model strides.
  const Shapes shapes = ShapesAt(2, (length_ / 2) + (values == Values::kMixed ? 1 : 0));
  const Tensors inputs = Sample(shapes, values);
  const Shapes longer = ShapesAt(2, length_);
  Tensors padded = Try(Padded(inputs, longer));
  for (std::size_t i = 0; i < padded.size(); ++i) {
    if (padded[i].sizes().vec() != rules.Bound(i, longer)) {
      Refuse("the shape of output '", settings_.outputs[i].name, "' cannot be foreseen");
    }
    padded[i] = Corner(padded[i], rules.Bound(i, shapes));
  }
  Compare(Try(inputs), padded, "padding");
}

std::string Survey::WhyPaddingShows(const SizeRules& rules) {
  return Objection([&](Values values) { ComparePadded(rules, values); });
}

}  // namespace laneway::pytorch

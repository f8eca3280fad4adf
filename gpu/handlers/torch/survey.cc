#include "gpu/handlers/torch/survey.h"

#include <ATen/ops/zeros.h>

#include <algorithm>

#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/filled_memory.h"

namespace laneway::pytorch {
namespace {

std::int64_t VersionOf(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

// A copy on the CPU; undefined for all but a plain buffer.
at::Tensor BytesOf(const KeptTensor& kept) {
  const at::Tensor& tensor = kept.tensor;
  if (!kept.is_buffer || tensor.layout() != at::kStrided || tensor.is_quantized()) return {};
  return at::zeros(tensor.sizes(), tensor.scalar_type()).copy_(tensor).flatten().view(at::kByte);
}

double RoundingOf(const Network& network) {
  const std::vector<KeptTensor> weights = network.program().KeptTensors();
  const auto uses = [&](LanewayType type) {
    const auto has_type = [&](const KeptTensor& kept) {
      return kept.tensor.defined() && kept.tensor.scalar_type() == TorchType(type);
    };
    return std::ranges::any_of(weights, has_type) ||
           std::ranges::count(network.settings().inputs, type, &Port::type) != 0 ||
           std::ranges::count(network.settings().outputs, type, &Port::type) != 0;
  };
  return laneway::RoundingOf(uses(LANEWAY_BF16), uses(LANEWAY_FP16), network.device().is_cuda());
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
  for (const at::Tensor& tensor : tensors) {
    rows.push_back(tensor.defined() ? tensor.slice(0, first, first + count) : tensor);
  }
  return rows;
}

// Each axis alone, then each pair, then all: some sizes are admitted only if they change together.
std::vector<AxisSizes> GroupsOf(const AxisSizes& all) {
  std::vector<AxisSizes> groups;
  for (const auto& one : all) groups.push_back({one});
  for (const auto& one : all) {
    for (const auto& other : all) {
      if (one.first < other.first) groups.push_back({one, other});
    }
  }
  if (all.size() > 2) groups.push_back(all);
  return groups;
}

}  // namespace

Survey::Survey(Network& network)
    : network_(network),
      settings_(network.settings()),
      samples_(network),
      tolerance_(settings_.tolerance > 0 ? settings_.tolerance : RoundingOf(network)) {
  for (KeptTensor& kept : network.program().KeptTensors()) {
    if (!kept.tensor.defined()) continue;
    state_.push_back({kept, VersionOf(kept.tensor), BytesOf(kept)});
  }
}

void Survey::CheckStateless() const {
  for (const auto& [kept, version, bytes] : state_) {
    if (VersionOf(kept.tensor) != version || (bytes.defined() && !bytes.equal(BytesOf(kept)))) {
      RefuseState(kept.name);
    }
  }
}

Tensors Survey::Try(const Tensors& inputs) const {
  network_.program().Admit(ShapesOf(inputs));
  Tensors copies;
  for (const at::Tensor& input : inputs) {
    copies.push_back(at::zeros(input.sizes(), input.options().device(network_.device())));
    copies.back().copy_(input);
  }
  Tensors outputs = Explained([&] { return network_.Run(copies, nullptr); });
  for (at::Tensor& output : outputs) {
    if (output.defined()) output = Explained([&] { return output.cpu(); });
  }
  return outputs;
}

std::optional<Tensors> Survey::Attempt(const Tensors& inputs) const {
  try {
    return Try(inputs);
  } catch (const HandlerError&) {
    return std::nullopt;
  }
}

bool Survey::Admits(const Shapes& shapes) const {
  try {
    network_.program().Admit(shapes);
    return true;
  } catch (const HandlerError&) {
    return false;
  }
}

std::optional<double> Survey::Change(const at::Tensor& expected, const at::Tensor& found) const {
  const at::Tensor a = expected.to(at::kDouble);
  const at::Tensor b = found.to(at::kDouble);
  const at::Tensor same = a.eq(b).logical_or(a.isnan().logical_and(b.isnan()));
  const auto error = a.sub(b).masked_fill(same, 0).norm().item<double>();
  const auto size = a.nan_to_num(0, 0, 0).norm().item<double>();
  if (error <= (expected.is_floating_point() ? tolerance_ * size : 0)) return std::nullopt;
  return error / size;
}

void Survey::Compare(const Tensors& expected, const Tensors& found, const std::string& change) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::string changed = Cat(change, " changes output '", settings_.outputs[i].name, "'");
    if (expected[i].defined() != found[i].defined()) Refuse(changed, " to or from None");
    if (!expected[i].defined()) {
      compared_[i] = true;
      continue;
    }
    if (expected[i].sizes() != found[i].sizes()) Refuse(changed, " in shape");
    const at::Tensor values = expected[i].to(at::kDouble);
    if (values.numel() == 0 || values.isfinite().any().item<bool>()) compared_[i] = true;
    if (const std::optional<double> share = Change(expected[i], found[i])) {
      Refuse(changed, " by ", static_cast<float>(*share), " of its norm");
    }
  }
}

Shapes Survey::FindShapes() {
  const std::int64_t length = samples_.length() / 2;
  // Nothing is 1, which would broadcast where sizes ought to match.
  Shapes small = samples_.ShapesAt(2, length);
  try {
    (void)Try(samples_.Make(small, Values::kMixed));
  } catch (const HandlerError& failure) {
    if (!Attempt(samples_.Make(small, Values::kPositive))) {
      CheckStateless();
      // A package that does not record which sizes are equal takes them all equal.
      const Shapes square = samples_.ShapesAt(length, length);
      if (failure.status() == LANEWAY_INVALID && Attempt(samples_.Make(square, Values::kMixed))) {
        return square;
      }
      std::string tried;
      for (const Dims& shape : small) tried += ' ' + FormatDims(shape);
      throw HandlerError(failure.status(),
                         Cat("a trial on ", network_.device(), " with inputs of", tried,
                             " failed: ", failure.what(), " (if the model needs particular ",
                             "inputs, name their sizes or set options.probe to false)"));
    }
  }
  return small;
}

std::vector<bool> Survey::SteadyOutputs(const Shapes& shapes) {
  // All ones are NaN, or an index of -1. The last is a large number, which no table has room for.
  std::vector<std::uint8_t> bytes = {0x00, 0xFF};
  if (!network_.program().IndexesByValue()) bytes.push_back(0x47);
  const Tensors inputs = samples_.Make(shapes, Values::kPositive);
  std::vector<Tensors> runs;
  for (const std::uint8_t byte : bytes) {
    const FilledMemory memory(network_.device(), byte);
    if (std::optional<Tensors> outputs = Attempt(inputs)) runs.push_back(std::move(*outputs));
  }
  std::vector<bool> steady;
  for (std::size_t i = 0; !runs.empty() && i < runs[0].size(); ++i) {
    const at::Tensor& first = runs[0][i];
    const auto agrees = [&](const Tensors& run) {
      return !first.defined() || (run[i].sizes() == first.sizes() && !Change(first, run[i]));
    };
    steady.push_back(runs.size() == bytes.size() && std::ranges::all_of(runs, agrees));
  }
  return steady;
}

void Survey::TryWaivedMinimums(Shapes usual) {
  Program& program = network_.program();
  const AxisSizes waived = program.WaivedMinimums();
  AxisSizes raised = waived;
  for (auto& [axis, size] : raised) size = std::max(size, usual[axis.input][axis.axis]);
  if (const Shapes shapes = samples_.Resized(usual, raised); Admits(shapes)) usual = shapes;

  for (const AxisSizes& group : GroupsOf(waived)) {
    AxisSizes least = group;
    for (auto& [axis, size] : least) size = program.RangeOf(axis).least;
    const Shapes below = samples_.Resized(usual, least);
    const auto enforced = [&](const auto& one) { return one.second == group.at(one.first); };
    if (std::ranges::any_of(least, enforced) || !Admits(below)) continue;
    const std::vector<bool> steady = SteadyOutputs(below);
    if (std::ranges::count(steady, false) == 0) continue;
    // An output that varies at the minimum too, as a random one does, shows nothing.
    std::vector<bool> expected = SteadyOutputs(samples_.Resized(usual, group));
    if (expected.empty()) expected = SteadyOutputs(usual);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (steady[i] || !expected[i]) continue;
      for (const auto& [axis, size] : group) program.EnforceMinimum(axis);
    }
  }
}

Shapes Survey::CheckRuns() {
  const Shapes small = FindShapes();
  Explained([&] { TryWaivedMinimums(small); });
  Shapes one_row = samples_.ShapesAt(1, samples_.length() / 2);
  if (Attempt(samples_.Make(one_row, Values::kPositive))) return one_row;
  return Admits(small) ? small : FindShapes();
}

std::string Survey::Objection(const std::function<void()>& trials) {
  compared_.assign(settings_.outputs.size(), false);
  try {
    Explained(trials);
  } catch (const HandlerError& failure) {
    return failure.what();
  }
  for (std::size_t i = 0; i < compared_.size(); ++i) {
    if (!compared_[i]) {
      return Cat("no trial gave output '", settings_.outputs[i].name, "' a finite value");
    }
  }
  return "";
}

void Survey::CompareRows(Values values) {
  const Tensors inputs = samples_.Make(samples_.ShapesAt(3, samples_.length()), values);
  const std::int64_t rows = inputs[0].size(0);
  const Tensors together = Try(inputs);
  for (const at::Tensor& output : together) {
    if (output.defined() && output.size(0) != rows) {
      Refuse("an output does not have a row for each row of input");
    }
  }
  Compare(together, Try(inputs), "running it again (was it traced in training mode?)");
  for (const std::int64_t row : {std::int64_t{0}, rows - 1}) {
    Compare(Try(Rows(inputs, row, 1)), Rows(together, row, 1), "joining rows");
  }
  const Tensors padded = Try(Padded(inputs, samples_.ShapesAt(4, samples_.length())));
  Compare(together, Rows(padded, 0, rows), "a row of zeros");
}

// The shapes stay the same, and so do the kernels, whose rounding extreme values would magnify.
void Survey::CompareNeighbours(Values own, std::initializer_list<Values> neighbours) {
  const Shapes shapes = samples_.ShapesAt(3, samples_.length());
  const Tensors inputs = samples_.Make(shapes, own);
  const std::optional<Tensors> expected = Attempt(inputs);
  if (!expected) return;
  for (const Values values : neighbours) {
    const Tensors crowd = samples_.Make(shapes, values);
    for (std::size_t i = 0; i < crowd.size(); ++i) crowd[i][1].copy_(inputs[i][1]);
    if (const std::optional<Tensors> found = Attempt(crowd)) {
      Compare(Rows(*expected, 1, 1), Rows(*found, 1, 1), "joining rows of other scales");
    }
  }
}

std::string Survey::WhyRowsDepend() {
  return Objection([this] {
    for (const Values values : kOrdinaryValues) CompareRows(values);
    if (!settings_.rows_independent.value_or(false)) return;
    CompareNeighbours(Values::kPositive, {Values::kTiny, Values::kHuge, Values::kHugeNegative});
    CompareNeighbours(Values::kTiny, {Values::kPositive, Values::kHuge, Values::kNan});
    CompareNeighbours(Values::kModerate, {Values::kTiny, Values::kHuge});
    CompareNeighbours(Values::kNan, {Values::kNegative});
    // A label shows a change only now and then.
    const bool labels = std::ranges::any_of(settings_.outputs, [](const Port& port) {
      return !c10::isFloatingType(TorchType(port.type));
    });
    for (int repeat = 0; repeat < (labels ? kLabelRepeats : 1); ++repeat) {
      CompareNeighbours(Values::kMixed, {Values::kHuge});
    }
  });
}

void Survey::ComparePadded(const LengthRules& rules, std::int64_t from, std::int64_t to,
                           Values values) {
  Shapes shapes = samples_.ShapesAt(2, from);
  const Shapes longer = samples_.ShapesAt(2, to);
  // Lengths that may differ do.
  for (std::size_t group = 1; group < rules.groups().size(); group += 2) {
    for (const auto [input, axis] : rules.groups()[group].axes) {
      shapes[input][axis] = std::min(shapes[input][axis] + 1, longer[input][axis]);
    }
  }
  const Tensors inputs = samples_.Make(shapes, values);
  Tensors padded = Try(Padded(inputs, longer));
  for (std::size_t i = 0; i < padded.size(); ++i) {
    for (std::int64_t axis = 0; padded[i].defined() && axis < padded[i].dim(); ++axis) {
      const std::int64_t whole = rules.SizeOf(i, axis, longer);
      if (whole == kUncut) continue;
      if (padded[i].size(axis) != whole) {
        Refuse("the shape of output '", settings_.outputs[i].name, "' cannot be foreseen");
      }
      padded[i] = padded[i].slice(axis, 0, rules.SizeOf(i, axis, shapes));
    }
  }
  Compare(Try(inputs), padded, "padding");
}

std::string Survey::WhyPaddingShows(LengthRules& rules) {
  return Objection([&] {
    const std::int64_t length = samples_.length();
    rules = LengthRules::Learn(settings_, samples_.ShapesAt(2, length / 2),
                               samples_.ShapesAt(2, length), [this](const Shapes& shapes) {
                                 return ShapesOf(Try(samples_.Make(shapes, Values::kMixed)));
                               });
    for (const Values values : kOrdinaryValues) {
      // An odd length as well, in case the model strides.
      ComparePadded(rules, (length / 2) + (values == Values::kMixed ? 1 : 0), length, values);
    }
    const Dims declared = settings_.lengths.value_or(Dims());
    for (std::size_t i = 1; i < declared.size(); ++i) {
      if (declared[i - 1] + 1 >= declared[i]) continue;
      ComparePadded(rules, declared[i - 1] + 1, declared[i], Values::kPositive);
    }
  });
}

}  // namespace laneway::pytorch

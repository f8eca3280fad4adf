#include "gpu/handlers/onnx/survey.h"

#include <algorithm>
#include <cmath>

#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

double RoundingOf(const Network& network, const Ports& ports) {
  const auto uses = [&](LanewayType type) {
    return network.HasWeightsOf(type) || std::ranges::count(ports.inputs, type, &Port::type) != 0 ||
           std::ranges::count(ports.outputs, type, &Port::type) != 0;
  };
  return laneway::RoundingOf(uses(LANEWAY_BF16), uses(LANEWAY_FP16),
                             network.settings().gpu.has_value());
}

// The share of its norm by which a tensor has changed. It is NaN if only one of the two has a NaN.
double ChangeOf(const Sample& expected, const Sample& found) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const double a = expected.values[i];
    const double b = found.values[i];
    if (std::isfinite(a)) size += a * a;
    if (a != b && !(std::isnan(a) && std::isnan(b))) error += (a - b) * (a - b);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

Samples RowOf(Samples samples, std::int64_t row) {
  for (Sample& sample : samples) sample = sample.Row(row);
  return samples;
}

Samples Resized(Samples samples, const Shapes& shapes) {
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = samples[i].Resized(shapes[i]);
  return samples;
}

Samples WithRows(Samples outputs, std::int64_t rows) {
  for (const Sample& output : outputs) {
    if (output.absent || (!output.shape.empty() && output.shape[0] == rows)) continue;
    Refuse("an output does not have a row for each row of input");
  }
  return outputs;
}

}  // namespace

Survey::Survey(const Network& network, const Ports& ports, const Session& session)
    : settings_(network.settings()),
      ports_(ports),
      sampler_(network, ports, session),
      tolerance_(settings_.tolerance > 0 ? settings_.tolerance : RoundingOf(network, ports)),
      length_(settings_.lengths.empty() ? kTrialLength
                                        : std::max(settings_.lengths.front(), kMinTrialLength)),
      compared_(ports.outputs.size()) {}

// The longer lengths are for pictures, which a model may halve several times.
std::vector<std::optional<Dims>> Survey::FindShapes() {
  std::vector<std::optional<Dims>> shapes(ports_.outputs.size());
  Dims lengths = {length_};
  if (!LengthAxes(ports_.inputs).empty()) lengths.insert(lengths.end(), {64, 224});
  for (const std::int64_t rows : {2, 1}) {
    for (const std::int64_t length : lengths) {
      Samples outputs;
      try {
        outputs = sampler_.Run(sampler_.Make(sampler_.ShapesAt(rows, length), Values::kPositive));
      } catch (const HandlerError&) {
        continue;
      }
      length_ = length;
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!outputs[i].absent) shapes[i] = outputs[i].shape;
      }
      return shapes;
    }
  }
  return shapes;
}

void Survey::Compare(const Samples& expected, const Samples& found, const std::string& change) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Port& port = ports_.outputs[i];
    const std::string changed = Cat(change, " changes output ", Quote(port.name));
    if (expected[i].absent != found[i].absent || expected[i].shape != found[i].shape) {
      Refuse(changed, " in shape");
    }
    const std::vector<double>& values = expected[i].values;
    if (values.empty() || std::ranges::any_of(values, [](double v) { return std::isfinite(v); })) {
      compared_[i] = true;
    }
    const double share = ChangeOf(expected[i], found[i]);
    if (!(share <= (IsReal(port.type) ? tolerance_ : 0))) {
      Refuse(changed, " by ", static_cast<float>(share), " of its norm");
    }
  }
}

void Survey::CheckAllCompared() {
  for (std::size_t i = 0; i < compared_.size(); ++i) {
    if (!compared_[i]) {
      Refuse("no trial gave output ", Quote(ports_.outputs[i].name), " a finite value");
    }
    compared_[i] = false;
  }
}

void Survey::CompareRows(Values values) {
  const Samples inputs = sampler_.Make(sampler_.ShapesAt(3, length_), values);
  const std::int64_t rows = inputs[0].shape[0];
  if (std::ranges::any_of(inputs, [&](const Sample& input) { return input.shape[0] != rows; })) {
    Refuse("the named sizes give the inputs different numbers of rows");
  }
  const Samples together = WithRows(sampler_.Run(inputs), rows);
  Compare(together, sampler_.Run(inputs), "running it again");
  const Shapes more = sampler_.ShapesAt(4, length_);
  const Samples padded = WithRows(sampler_.Run(Resized(inputs, more)), more[0][0]);
  for (const std::int64_t row : {std::int64_t{0}, rows - 1}) {
    Compare(sampler_.Run(RowOf(inputs, row)), RowOf(together, row), "joining rows");
    Compare(RowOf(together, row), RowOf(padded, row), "a row of zeros");
  }
}

// The shapes stay the same, and so do the kernels, whose rounding extreme values would magnify.
void Survey::CompareNeighbours(Values own, std::initializer_list<Values> neighbours) {
  const Shapes shapes = sampler_.ShapesAt(3, length_);
  const std::int64_t rows = shapes[0][0];
  const Samples inputs = sampler_.Make(shapes, own);
  const std::optional<Samples> expected = sampler_.Attempt(inputs);
  if (!expected) return;
  for (const Values values : neighbours) {
    Samples crowd = sampler_.Make(shapes, values);
    for (std::size_t i = 0; i < crowd.size(); ++i) {
      const std::vector<double> kept = inputs[i].Row(1).values;
      std::ranges::copy(kept, crowd[i].values.begin() + std::ssize(kept));
    }
    if (const std::optional<Samples> found = sampler_.Attempt(crowd)) {
      Compare(RowOf(WithRows(*expected, rows), 1), RowOf(WithRows(*found, rows), 1),
              "joining rows of other scales");
    }
  }
}

void Survey::CheckRows() {
  for (const Values values : kOrdinaryValues) CompareRows(values);
  CompareNeighbours(Values::kPositive, {Values::kTiny, Values::kHuge, Values::kHugeNegative});
  CompareNeighbours(Values::kTiny, {Values::kPositive, Values::kHuge, Values::kNan});
  CompareNeighbours(Values::kModerate, {Values::kTiny, Values::kHuge});
  CompareNeighbours(Values::kNan, {Values::kNegative});
  // A label shows a change only now and then.
  const bool labels = !std::ranges::all_of(ports_.outputs, IsReal, &Port::type);
  for (int repeat = 0; repeat < (labels ? kLabelRepeats : 1); ++repeat) {
    CompareNeighbours(Values::kMixed, {Values::kHuge});
  }
  CheckAllCompared();
}

void Survey::ComparePadded(const LengthRules& rules, std::int64_t from, std::int64_t to,
                           Values values) {
  Shapes shapes = sampler_.ShapesAt(2, from);
  const Shapes longer = sampler_.ShapesAt(2, to);
  // Lengths that may differ do.
  for (std::size_t group = 1; group < rules.groups().size(); group += 2) {
    for (const auto& [input, axis] : rules.groups()[group]) ++shapes[input][axis];
  }
  const Samples inputs = sampler_.Make(shapes, values);
  Samples padded = sampler_.Run(Resized(inputs, longer));
  for (std::size_t i = 0; i < padded.size(); ++i) {
    Dims cut = padded[i].shape;
    for (std::size_t axis = 0; axis < cut.size(); ++axis) {
      const std::int64_t whole = rules.SizeOf({i, axis}, longer);
      if (whole == kUncut) continue;
      if (cut[axis] != whole) {
        Refuse("the shape of output ", Quote(ports_.outputs[i].name), " cannot be foreseen");
      }
      cut[axis] = rules.SizeOf({i, axis}, shapes);
    }
    padded[i] = padded[i].Resized(cut);
  }
  Compare(sampler_.Run(inputs), padded, "padding");
}

LengthRules Survey::CheckPadding() {
  const LengthRules rules = LengthRules::Learn(ports_, sampler_, sampler_.ShapesAt(2, length_ / 2),
                                               sampler_.ShapesAt(2, length_));
  for (const Values values : kOrdinaryValues) {
    // An odd length as well, in case the model strides.
    ComparePadded(rules, (length_ / 2) + (values == Values::kMixed ? 1 : 0), length_, values);
  }
  const Dims& declared = settings_.lengths;
  for (std::size_t i = 1; i < declared.size(); ++i) {
    if (declared[i - 1] + 1 >= declared[i]) continue;
    ComparePadded(rules, declared[i - 1] + 1, declared[i], Values::kPositive);
  }
  CheckAllCompared();
  return rules;
}

}  // namespace laneway::onnx

#include "gpu/handlers/torch/package_sizes.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

// Export assumes that every varying size is 2 at least, whatever it was told, and accepts 1.
constexpr std::int64_t kAssumedLeast = 2;
constexpr std::int64_t kMaxScale = 4096;
// The most elements by which the package may take an input to be larger than it is.
constexpr std::int64_t kMaxMissingElements = std::int64_t{1} << 26;

// Compiling a convolution for the CPU asks whether there are 16 rows, and records the example's
// answer as a limit on the input. libtorch asks again at each call, so the limit is not real.
void IgnoreConvolutionThreshold(SizeRange& rows) {
  constexpr std::int64_t kThreshold = 16;
  if (rows.least == kThreshold) rows.least = 1;
  if (rows.most == kThreshold - 1) rows.most = INT64_MAX;
}

std::int64_t SizeAt(const Shapes& shapes, Axis axis) { return shapes[axis.input][axis.axis]; }

std::string Formula(const std::string& name, std::int64_t scale, std::int64_t offset) {
  return Cat(scale == 1 ? "" : Cat(scale, '*'), name, offset > 0 ? "+" : "",
             offset == 0 ? "" : Cat(offset));
}

// Moves the first item that is `wanted`, if there is one, to the front.
template <typename Item, typename Wanted>
void PutFirst(std::vector<Item>& items, const Wanted& wanted) {
  const auto found = std::ranges::find_if(items, wanted);
  if (found != items.end()) std::rotate(items.begin(), found, found + 1);
}

}  // namespace

PackageSizes::PackageSizes(const Settings& settings, const PackageSource& source,
                           const std::vector<std::size_t>& order, bool on_cpu)
    : settings_(settings), order_(order), symbols_(source.symbols), divisions_(source.divisions) {
  for (auto& [name, symbol] : symbols_) {
    symbol.axis.input = std::ranges::find(order, symbol.axis.input) - order.begin();
  }
  for (std::size_t input = 0; input < order.size(); ++input) {
    std::vector<SizeRange>& ranges = ranges_.emplace_back();
    Dims& recorded_least = recorded_least_.emplace_back();
    for (const CompiledAxis& compiled : source.inputs[order[input]].axes) {
      const Axis axis{input, ranges.size()};
      SizeRange& range = ranges.emplace_back(compiled.range);
      recorded_least.push_back(range.least);
      if (range.least == range.most) continue;
      const auto own = std::ranges::find(symbols_, axis, [](auto& in) { return in.second.axis; });
      if (own != symbols_.end() && !own->second.compound) {
        const SizeSymbol& symbol = own->second;
        if (range.least <= (kAssumedLeast * symbol.scale) + symbol.offset) {
          range.least = std::max<std::int64_t>(symbol.scale + symbol.offset, 1);
        }
      } else {
        AssumedAxis assumed = Assume(
            axis, own == symbols_.end() ? ReadingsOf(axis, range, source) : std::vector<Reading>());
        // It then follows a symbol, whose own range is checked.
        if (assumed.file_decides || range.least <= kAssumedLeast) range.least = 1;
        assumed_.push_back(std::move(assumed));
      }
      if (on_cpu && source.convolves && axis.axis == 0) IgnoreConvolutionThreshold(range);
    }
  }
}

PackageSizes::AssumedAxis PackageSizes::Assume(Axis axis, std::vector<Reading> readings) const {
  const bool all_simple =
      std::ranges::none_of(symbols_, [](const auto& symbol) { return symbol.second.compound; });
  const bool related = IsRelatedByName(axis);
  const bool file_decides = all_simple && !readings.empty() &&
                            (!related || settings_.FormulaOf(axis)->Names().size() == 1);
  return {.axis = axis,
          .readings = std::move(readings),
          .named = related && (!file_decides || IsNamedAfterSymbol(axis)),
          .file_decides = file_decides};
}

// Export allows an axis to be a whole multiple of a symbol plus a number, and the axis's range then
// follows from the symbol's.
std::vector<PackageSizes::Reading> PackageSizes::ReadingsOf(Axis axis, SizeRange range,
                                                            const PackageSource& source) const {
  std::vector<Reading> readings;
  for (const auto& [name, symbol] : source.symbols) {
    const bool earlier = symbol.axis < Axis{order_[axis.input], axis.axis};
    const bool rows_mismatch =
        settings_.rows_independent.value_or(false) && (symbol.axis.axis == 0) != (axis.axis == 0);
    const SizeRange own = source.inputs[symbol.axis.input].axes[symbol.axis.axis].range;
    const bool bounded = own.most != INT64_MAX;
    if (!earlier || rows_mismatch || bounded != (range.most != INT64_MAX)) continue;
    const std::int64_t least = (own.least - symbol.offset) / symbol.scale;
    const std::int64_t most = bounded ? (own.most - symbol.offset) / symbol.scale : 0;
    for (std::int64_t scale = 1; scale <= kMaxScale; ++scale) {
      const std::int64_t offset = range.least - (scale * least);
      const bool plausible = offset >= 0 || scale == 1 || scale == symbol.scale;
      std::int64_t top = 0;
      const bool fits =
          !bounded || (!__builtin_mul_overflow(scale, most, &top) && top == range.most - offset);
      if (plausible && fits) readings.push_back({name, scale, offset});
    }
  }
  // Made-up shapes follow the first, so it should be the likeliest.
  PutFirst(readings, [&](const Reading& reading) {
    return source.symbols.at(reading.symbol).axis.axis == axis.axis;
  });
  return readings;
}

bool PackageSizes::IsRelatedByName(Axis axis) const {
  const SizeFormula* formula = settings_.FormulaOf(axis);
  return formula != nullptr && std::ranges::all_of(formula->Names(), [&](const std::string& name) {
           return std::ranges::any_of(settings_.named_sizes, [&](const NamedSize& other) {
             return &other.formula != formula &&
                    std::ranges::count(other.formula.Names(), name) != 0;
           });
         });
}

// A name that only other assumed axes share says nothing of which reading is right.
bool PackageSizes::IsNamedAfterSymbol(Axis axis) const {
  const SizeFormula* formula = settings_.FormulaOf(axis);
  return formula != nullptr && std::ranges::any_of(symbols_, [&](const auto& symbol) {
           const SizeFormula* other = settings_.FormulaOf(symbol.second.axis);
           return other != nullptr && other->Names() == formula->Names();
         });
}

bool PackageSizes::IsNamed(const Division& division) const {
  return std::ranges::all_of(division.symbols, [&](const std::string& symbol) {
    return settings_.FormulaOf(symbols_.at(symbol).axis) != nullptr;
  });
}

bool PackageSizes::NeedsNames() const {
  return std::ranges::any_of(assumed_,
                             [](const AssumedAxis& assumed) {
                               return !assumed.named &&
                                      (!assumed.file_decides || assumed.readings.size() > 1);
                             }) ||
         !std::ranges::all_of(divisions_, [this](const Division& one) { return IsNamed(one); });
}

std::int64_t PackageSizes::ValueOf(const std::string& symbol, const Shapes& shapes) const {
  const SizeSymbol& found = symbols_.at(symbol);
  return (SizeAt(shapes, found.axis) - found.offset) / found.scale;
}

std::int64_t PackageSizes::ValueOf(const Reading& reading, const Shapes& shapes) const {
  return (reading.scale * ValueOf(reading.symbol, shapes)) + reading.offset;
}

bool PackageSizes::Divides(const Division& division, const Shapes& shapes) const {
  std::int64_t rest = division.factor % division.divisor;
  for (const std::string& symbol : division.symbols) {
    rest = rest * (ValueOf(symbol, shapes) % division.divisor) % division.divisor;
  }
  return rest == 0;
}

std::map<Axis, std::int64_t> PackageSizes::WaivedMinimums() const {
  std::map<Axis, std::int64_t> waived;
  for (const auto& [name, symbol] : symbols_) {
    const std::int64_t recorded = SizeAt(recorded_least_, symbol.axis);
    if (RangeOf(symbol.axis).least < recorded) waived[symbol.axis] = recorded;
  }
  return waived;
}

void PackageSizes::EnforceMinimum(Axis axis) {
  ranges_[axis.input][axis.axis].least = SizeAt(recorded_least_, axis);
  enforced_.insert(axis);
}

void PackageSizes::Conform(Shapes& shapes) const {
  for (const auto& [name, symbol] : symbols_) {
    std::int64_t step = 1;
    for (const Division& division : divisions_) {
      if (!division.symbols.empty() && division.symbols.back() == name) {
        step = std::lcm(step, division.divisor / std::gcd(division.factor, division.divisor));
      }
    }
    const std::int64_t value = (std::max<std::int64_t>(ValueOf(name, shapes), 1) + step - 1) / step;
    const std::int64_t size = (symbol.scale * value * step) + symbol.offset;
    if (size <= RangeOf(symbol.axis).most) shapes[symbol.axis.input][symbol.axis.axis] = size;
  }
  for (const auto& [axis, readings, named, file_decides] : assumed_) {
    if (!named && file_decides) shapes[axis.input][axis.axis] = ValueOf(readings[0], shapes);
  }
}

std::string PackageSizes::Subject(Axis axis, const Shapes& shapes) const {
  return Cat("input '", settings_.inputs[axis.input].name, "' is ", FormatDims(shapes[axis.input]),
             ", and the package ");
}

// As in "`shape: [-1, n1]` for 'mask'", for each input that `naming` changes.
std::string PackageSizes::Example(const Naming& naming) const {
  std::string example;
  for (std::size_t input = 0; input < settings_.inputs.size(); ++input) {
    const Port& port = settings_.inputs[input];
    std::string sizes;
    bool changed = false;
    for (std::size_t i = 0; i < port.shape.size(); ++i) {
      const SizeFormula* named = settings_.FormulaOf({input, i});
      const std::string own = named != nullptr ? named->text : Cat(port.shape[i]);
      const auto suggested = naming.find({input, i});
      changed |= suggested != naming.end();
      sizes += Cat(i == 0 ? "" : ", ", suggested != naming.end() ? suggested->second : own);
    }
    if (!changed) continue;
    example += Cat(example.empty() ? "" : ", ", "`shape: [", sizes, "]` for '", port.name, "'");
  }
  return example;
}

// Each symbol keeps the name that the configuration gives it, or gets one that is not in use.
std::map<std::string, std::string> PackageSizes::NamesForSymbols() const {
  std::set<std::string> used;
  for (const NamedSize& size : settings_.named_sizes) {
    for (const std::string& name : size.formula.Names()) used.insert(name);
  }
  std::map<Axis, std::string> in_order;
  for (const auto& [name, symbol] : symbols_) in_order[symbol.axis] = name;
  std::map<std::string, std::string> names;
  int count = 0;
  for (const auto& [axis, name] : in_order) {
    const SizeSymbol& symbol = symbols_.at(name);
    const SizeFormula* own = settings_.FormulaOf(axis);
    if (own != nullptr && own->text == Formula(own->Names()[0], symbol.scale, symbol.offset)) {
      names[name] = own->Names()[0];
      continue;
    }
    while (used.contains(Cat('n', count + 1))) ++count;
    names[name] = Cat('n', ++count);
  }
  return names;
}

// Names every axis in doubt at once, so as to admit these shapes if any reading does. Only the
// model's owner knows whether that is what it means, so the other readings are given too.
std::string PackageSizes::Advice(const AssumedAxis& refused, const Shapes& shapes) const {
  const std::string advice = Cat("does not record what its dimension ", refused.axis.axis,
                                 " must equal, so name the sizes in the configuration, as in ");
  if (refused.readings.empty()) {
    return advice + Example({{refused.axis, "m+n"}}) + ", where other sizes are m and n";
  }
  constexpr std::size_t kMaxOthers = 3;
  const std::map<std::string, std::string> names = NamesForSymbols();
  Naming naming;
  const auto suggest = [&](const Reading& reading) {
    const SizeSymbol& symbol = symbols_.at(reading.symbol);
    naming[symbol.axis] = Formula(names.at(reading.symbol), symbol.scale, symbol.offset);
    return Formula(names.at(reading.symbol), reading.scale, reading.offset);
  };
  std::string doubts;
  for (const AssumedAxis& assumed : assumed_) {
    if (assumed.readings.empty() || (assumed.named && &assumed != &refused)) continue;
    std::vector<Reading> readings = assumed.readings;
    PutFirst(readings, [&](const Reading& reading) {
      return ValueOf(reading, shapes) == SizeAt(shapes, assumed.axis);
    });
    naming[assumed.axis] = suggest(readings[0]);
    for (std::size_t i = 1; i < std::min(readings.size(), kMaxOthers + 1); ++i) {
      doubts += i > 1 ? " or "
                      : Cat("; dimension ", assumed.axis.axis, " of '",
                            settings_.inputs[assumed.axis.input].name, "' could also be ");
      doubts += suggest(readings[i]);
    }
  }
  return Cat(advice, Example(naming), ". Check that against the export", doubts);
}

void PackageSizes::AdmitAssumed(const AssumedAxis& assumed, const Shapes& shapes) const {
  const auto fitting = std::ranges::count_if(assumed.readings, [&](const Reading& reading) {
    return ValueOf(reading, shapes) == SizeAt(shapes, assumed.axis);
  });
  if (assumed.file_decides && assumed.readings.size() == 1 && fitting == 0) {
    const Reading& only = assumed.readings.front();
    const SizeSymbol& symbol = symbols_.at(only.symbol);
    const bool equal = only.scale == symbol.scale && only.offset == symbol.offset;
    Refuse(Subject(assumed.axis, shapes), "needs dimension ", assumed.axis.axis, " to be ",
           ValueOf(only, shapes), equal ? ", as in '" : ", to go with '",
           settings_.inputs[symbol.axis.input].name, "'");
  }
  const bool certain = assumed.file_decides && fitting == std::ssize(assumed.readings);
  const bool declared = assumed.named && (fitting != 0 || !assumed.file_decides);
  if (!certain && !declared) Refuse(Subject(assumed.axis, shapes), Advice(assumed, shapes));
}

void PackageSizes::Admit(const Shapes& shapes) const {
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    for (std::size_t axis = 0; axis < shapes[input].size(); ++axis) {
      const auto [least, most] = ranges_[input][axis];
      const std::int64_t size = shapes[input][axis];
      if (size >= least && size <= most) continue;
      const bool by_trial = size < least && enforced_.contains({input, axis});
      Refuse(Subject({input, axis}, shapes), "needs dimension ", axis, " to be ",
             size < least ? Cat("at least ", least) : Cat("at most ", most),
             by_trial ? ": in a trial below that, it read outside its tensors" : "");
    }
  }
  for (const auto& [name, symbol] : symbols_) {
    if ((SizeAt(shapes, symbol.axis) - symbol.offset) % symbol.scale == 0) continue;
    Refuse(Subject(symbol.axis, shapes), "needs dimension ", symbol.axis.axis, " to be ",
           Formula("n", symbol.scale, symbol.offset), " for a whole number n");
  }
  for (const AssumedAxis& assumed : assumed_) AdmitAssumed(assumed, shapes);
  for (const Division& division : divisions_) {
    if (Divides(division, shapes) || IsNamed(division)) continue;
    const std::map<std::string, std::string> names = NamesForSymbols();
    Naming naming;
    for (const std::string& name : division.symbols) {
      const SizeSymbol& symbol = symbols_.at(name);
      if (settings_.FormulaOf(symbol.axis) != nullptr) continue;
      naming[symbol.axis] = Formula(names.at(name), symbol.scale, symbol.offset);
    }
    const Axis axis = naming.begin()->first;
    Refuse(Subject(axis, shapes), "divides a size from its dimension ", axis.axis, " by ",
           division.divisor, ", which leaves a remainder. If the model allows that, name the ",
           "sizes in the configuration, as in ", Example(naming));
  }
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    const std::int64_t elements =
        std::reduce(shapes[input].begin(), shapes[input].end(), std::int64_t{1}, std::multiplies());
    if (MaxElementsRead(input, shapes) - elements <= kMaxMissingElements) continue;
    Refuse(Subject({input, 0}, shapes), "could read too far beyond it: send sizes of at least ",
           FormatDims(recorded_least_[input]), " that leave no remainder where the model divides");
  }
}

std::int64_t PackageSizes::MaxElementsRead(std::size_t input, const Shapes& shapes) const {
  Dims most = shapes[input];
  for (std::size_t axis = 0; axis < most.size(); ++axis) {
    // A model with independent rows cannot rely on there being a second.
    if (axis == 0 && settings_.rows_independent.value_or(false)) continue;
    most[axis] = std::max(most[axis], recorded_least_[input][axis]);
  }
  for (const Division& division : divisions_) {
    if (Divides(division, shapes)) continue;
    for (const std::string& symbol : division.symbols) {
      const Axis axis = symbols_.at(symbol).axis;
      if (axis.input == input) most[axis.axis] += division.divisor;
    }
  }
  std::int64_t elements = 1;
  for (const std::int64_t size : most) {
    if (__builtin_mul_overflow(elements, size, &elements)) return INT64_MAX;
  }
  return elements;
}

}  // namespace laneway::pytorch

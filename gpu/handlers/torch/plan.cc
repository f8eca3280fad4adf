#include "gpu/handlers/torch/plan.h"

#include <algorithm>
#include <array>

#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

// Short, since a length beyond a model's table of positions faults a GPU.
constexpr std::array<std::int64_t, 4> kUsualLengths = {16, 32, 64, 128};

bool HaveRows(const std::vector<Port>& ports) {
  return std::ranges::all_of(ports, [](const Port& port) {
    return !port.shape.empty() && port.shape[0] == LANEWAY_ANY_SIZE;
  });
}

bool IsWhole(const Port& port) { return !c10::isFloatingType(TorchType(port.type)); }

bool HasLength(const Port& port) {
  return port.shape.size() > 1 &&
         std::count(port.shape.begin() + 1, port.shape.end(), LANEWAY_ANY_SIZE) != 0;
}

// Why trials on made-up inputs could pass a model that padding changes; empty if they suffice.
std::string WhyTrialsMissPadding(const Settings& settings) {
  for (const Port& input : settings.inputs) {
    if (IsWhole(input) && !HasLength(input))
      return Text("input '", input.name, "' may hold lengths");
  }
  return std::ranges::all_of(settings.outputs, IsWhole) ? "integer outputs hide small changes" : "";
}

}  // namespace

Plan::Plan(const Network& network, Setup& setup)
    : network_(network), settings_(network.settings()), rules_(settings_) {
  Survey survey(network_);
  if (settings_.probe) rules_ = survey.LearnSizes();
  const std::string why_unjoined = PlanRows(setup, survey);
  const std::string why_unpadded = PlanLengths(setup, survey);

  std::string description = network_.program().kind();
  if (rows_independent_) description += ", rows independent";
  if (paddable_) description += ", paddable";
  if (!why_unjoined.empty()) description += Text("; not batched: ", why_unjoined);
  if (!why_unpadded.empty()) description += Text("; not padded: ", why_unpadded);
  setup.model.Describe(description);

  setup.model.Capturable();
  if (!why_unjoined.empty()) setup.model.Eager("its rows vary, and " + why_unjoined);
  if (!why_unpadded.empty()) setup.model.Eager("its lengths vary, and " + why_unpadded);
  if (!settings_.graphs) setup.model.Eager("options.graphs is false");
}

std::optional<SizeRange> Plan::Allowed(bool rows) const {
  std::optional<SizeRange> all;
  for (std::size_t input = 0; input < settings_.inputs.size(); ++input) {
    const Dims& shape = settings_.inputs[input].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != LANEWAY_ANY_SIZE || (axis == 0) != rows) continue;
      const SizeRange own = network_.program().RangeOf({input, axis});
      if (!all) all = {.most = rows ? INT64_MAX : settings_.max_length};
      all = {std::max(all->least, own.least), std::min(all->most, own.most)};
    }
  }
  return all;
}

std::string Plan::PlanRows(Setup& setup, Survey& survey) {
  std::string why;
  if (!HaveRows(settings_.inputs) || !HaveRows(settings_.outputs)) {
    why = "not every tensor's first dimension is -1";
  } else if (!settings_.rows_independent.value_or(true)) {
    why = "options.rows_independent is false";
  } else if (settings_.probe) {
    why = survey.WhyRowsDepend();
  } else if (!settings_.rows_independent) {
    why = "options.probe is false";
  }
  if (!why.empty()) {
    if (settings_.rows_independent.value_or(false)) Refuse("options.rows_independent: ", why);
    if (!settings_.batches.empty()) Refuse("options.batches: ", why);
    return Allowed(/*rows=*/true) ? why : "";
  }
  const std::int64_t most = Allowed(/*rows=*/true)->most;
  if (setup.args.max_batch > most ||
      (!settings_.batches.empty() && settings_.batches.back() > most)) {
    Refuse("max_batch and options.batches may be ", most, " at most, the package's limit");
  }
  rows_independent_ = true;
  setup.model.RowsIndependent();
  setup.model.Batches(settings_.batches);
  return "";
}

std::string Plan::PlanLengths(Setup& setup, Survey& survey) {
  const std::optional<SizeRange> range = Allowed(/*rows=*/false);
  Dims lengths = settings_.lengths.value_or(Dims());
  const bool asked = !lengths.empty();
  if (!range) {
    if (asked) Refuse("options.lengths: no input varies after its first dimension");
    return "";
  }
  if (settings_.lengths && !asked) return "options.lengths is none";
  if (!settings_.probe && !asked) return "options.probe is false";
  if (asked && (lengths.front() < range->least || lengths.back() > range->most)) {
    Refuse("options.lengths: the model's lengths are from ", range->least, " to ", range->most);
  }
  std::string why = settings_.probe ? survey.WhyPaddingShows(rules_) : "";
  if (asked && !why.empty()) Refuse("options.lengths: ", why);
  if (!why.empty()) return why;
  if (!asked) {
    if (const std::string doubt = WhyTrialsMissPadding(settings_); !doubt.empty()) {
      return Text(doubt, ", so it takes options.lengths to pad");
    }
    for (const std::int64_t length : kUsualLengths) {
      lengths.push_back(std::clamp(length, range->least, std::max(range->least, range->most)));
    }
  }
  paddable_ = true;
  setup.model.Lengths(lengths);
  return "";
}

// With no trials, nothing says which length an output follows, and it would be cut to the wrong
// one.
void Plan::RequireOneLength(const Shapes& shapes) const {
  if (std::ranges::none_of(settings_.outputs, HasLength)) return;
  std::optional<std::int64_t> length;
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    const Port& port = settings_.inputs[input];
    for (std::size_t axis = 1; axis < port.shape.size(); ++axis) {
      if (port.shape[axis] != LANEWAY_ANY_SIZE) continue;
      if (!length) length = shapes[input][axis];
      if (shapes[input][axis] == *length) continue;
      Refuse("input '", port.name, "' is ", FormatDims(shapes[input]),
             ", and with options.probe false every length must be ", *length);
    }
  }
}

void Plan::Admit(const Shapes& shapes) const {
  network_.program().Admit(shapes);
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    const Port& port = settings_.inputs[input];
    for (std::size_t axis = 1; axis < port.shape.size(); ++axis) {
      if (port.shape[axis] == LANEWAY_ANY_SIZE && shapes[input][axis] > settings_.max_length) {
        Refuse("input '", port.name, "' is ", FormatDims(shapes[input]), ", and max_length is ",
               settings_.max_length);
      }
    }
  }
  if (paddable_ && !settings_.probe) RequireOneLength(shapes);
  // Padding would hide a mismatch that the model refuses.
  for (const SizeGroup& group : rules_.groups()) {
    if (!group.varies || !(group.rows() ? rows_independent_ : paddable_)) continue;
    for (const auto& [input, axis] : group.axes) {
      if (shapes[input][axis] == group.SizeIn(shapes)) continue;
      Refuse("input '", settings_.inputs[input].name, "' is ", FormatDims(shapes[input]),
             ", and the model needs dimension ", axis, " to be ", group.SizeIn(shapes), ", as in '",
             settings_.inputs[group.axes.front().input].name, "'");
    }
  }
}

}  // namespace laneway::pytorch

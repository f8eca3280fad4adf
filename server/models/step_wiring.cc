#include "server/models/step_wiring.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

using Renames = std::map<std::string, std::string>;

// An input or an output of one step.
struct Port {
  std::size_t step = 0;
  std::size_t index = 0;
  const TensorSpec* spec = nullptr;
  bool renamed = false;
};

// All that has one name in the pipeline.
struct Link {
  std::string name;
  std::optional<Port> giver;
  std::vector<Port> takers;
  Pipeline::Tensor tensor;
};

template <typename... Parts>
absl::Status Mismatch(const Parts&... parts) {
  return absl::InvalidArgumentError(Cat(parts...));
}

std::string TypeAndShape(const TensorSpec& spec) {
  return Cat(DataTypeName(spec.type), ' ', FormatShape(spec.shape));
}

bool SizesMayAgree(ShapeView one, ShapeView other) {
  return std::ranges::equal(one, other, [](std::int64_t a, std::int64_t b) {
    return a == b || a == kAnySize || b == kAnySize;
  });
}

class Wirer {
 public:
  Wirer(const ModelSpec& pipeline, std::span<const ModelReport* const> models)
      : pipeline_(pipeline), models_(models) {}

  absl::StatusOr<StepWiring> Wire() && {
    for (std::size_t step = 0; step < models_.size(); ++step) {
      LANEWAY_RETURN_IF_ERROR(AddPorts(step));
    }
    LANEWAY_RETURN_IF_ERROR(OrderSteps());
    LANEWAY_RETURN_IF_ERROR(ChooseInputs());
    for (Link& link : links_) LANEWAY_RETURN_IF_ERROR(Connect(link));
    LANEWAY_RETURN_IF_ERROR(ChooseOutputs());
    if (std::max(wiring_.inputs.size(), wiring_.outputs.size()) > kMaxTensors) {
      return Mismatch("it has over ", kMaxTensors, " inputs or outputs");
    }
    return std::move(wiring_);
  }

 private:
  [[nodiscard]] std::string NameOf(std::size_t step) const {
    return Cat("step ", step + 1, " (", pipeline_.steps[step].model, ')');
  }

  Link& LinkNamed(const std::string& name) {
    const auto found = std::ranges::find(links_, name, &Link::name);
    return found != links_.end() ? *found : links_.emplace_back(Link{name});
  }

  [[nodiscard]] bool MayAgree(const TensorSpec& given, const TensorSpec& taken) const {
    ShapeView longer = given.shape.size() > taken.shape.size() ? given.shape : taken.shape;
    const ShapeView shorter = given.shape.size() > taken.shape.size() ? taken.shape : given.shape;
    if (pipeline_.is_ensemble && longer.size() == shorter.size() + 1 && std::abs(longer[0]) == 1) {
      longer = longer.subspan(1);
    }
    return given.type == taken.type && SizesMayAgree(longer, shorter);
  }

  [[nodiscard]] absl::Status CheckRenames(std::size_t step, const char* kind,
                                          const Renames& renames,
                                          const std::vector<TensorSpec>& specs) const {
    for (const auto& [name, joined] : renames) {
      if (std::ranges::count(specs, name, &TensorSpec::name) != 0) continue;
      const auto quote = [](std::string* out, const TensorSpec& spec) { *out += Quote(spec.name); };
      return Mismatch(NameOf(step), " has no ", kind, ' ', Quote(name), "; it has ",
                      absl::StrJoin(specs, ", ", quote));
    }
    return absl::OkStatus();
  }

  absl::Status AddPorts(std::size_t step) {
    const StepSpec& spec = pipeline_.steps[step];
    const ModelReport& model = *models_[step];
    LANEWAY_RETURN_IF_ERROR(CheckRenames(step, "input", spec.inputs, model.inputs));
    LANEWAY_RETURN_IF_ERROR(CheckRenames(step, "output", spec.outputs, model.outputs));
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      const TensorSpec& input = model.inputs[i];
      const bool renamed = spec.inputs.contains(input.name);
      if (pipeline_.is_ensemble && !renamed) {
        if (input.optional) continue;
        return Mismatch(NameOf(step), " needs ", Quote(input.name), " in its input_map");
      }
      LinkNamed(renamed ? spec.inputs.at(input.name) : input.name)
          .takers.push_back({step, i, &input, renamed});
    }
    for (std::size_t i = 0; i < model.outputs.size(); ++i) {
      const TensorSpec& output = model.outputs[i];
      const bool renamed = spec.outputs.contains(output.name);
      if (pipeline_.is_ensemble && !renamed) continue;
      Link& link = LinkNamed(renamed ? spec.outputs.at(output.name) : output.name);
      if (link.giver) {
        return Mismatch(NameOf(link.giver->step), " and ", NameOf(step), " both give ",
                        Quote(link.name), "; rename one in its step's outputs");
      }
      link.giver = {step, i, &output, renamed};
    }
    return absl::OkStatus();
  }

  // A tensor that the step takes from one that is not yet in order, or null.
  [[nodiscard]] const Link* Awaited(std::size_t step) const {
    const auto found = std::ranges::find_if(links_, [&](const Link& link) {
      return link.giver && !IsOrdered(link.giver->step) &&
             std::ranges::count(link.takers, step, &Port::step) != 0;
    });
    return found != links_.end() ? &*found : nullptr;
  }

  [[nodiscard]] bool IsOrdered(std::size_t step) const {
    return std::ranges::count(wiring_.steps, step, &StepWiring::Step::index) != 0;
  }

  absl::Status OrderSteps() {
    for (std::size_t before = SIZE_MAX; before != wiring_.steps.size();) {
      before = wiring_.steps.size();
      for (std::size_t step = 0; step < models_.size(); ++step) {
        if (IsOrdered(step) || Awaited(step) != nullptr) continue;
        wiring_.steps.push_back({step, std::vector<Pipeline::Tensor>(models_[step]->inputs.size()),
                                 std::vector<Pipeline::Tensor>(models_[step]->outputs.size())});
      }
    }
    std::size_t step = 0;
    while (step < models_.size() && IsOrdered(step)) ++step;
    if (step == models_.size()) return absl::OkStatus();
    // That step may only wait for a cycle. This many links lead into the cycle itself.
    for (std::size_t i = 0; i < models_.size(); ++i) step = Awaited(step)->giver->step;
    return Mismatch("the steps form a cycle: ", NameOf(step), " takes ", Quote(Awaited(step)->name),
                    ", which is made from its own outputs; a step's inputs and outputs can rename "
                    "its tensors");
  }

  // Unless they are declared, they are what some step takes and none gives.
  absl::Status ChooseInputs() {
    wiring_.inputs = pipeline_.inputs;
    for (const Link& link : links_) {
      if (!pipeline_.inputs.empty() || link.giver) continue;
      TensorSpec& input = wiring_.inputs.emplace_back(*link.takers.front().spec);
      input.name = link.name;
      for (const Port& taker : link.takers) {
        if (!SizesMayAgree(input.shape, taker.spec->shape)) continue;  // Connect reports it.
        std::ranges::transform(input.shape, taker.spec->shape, input.shape.begin(),
                               [](std::int64_t a, std::int64_t b) { return std::max(a, b); });
      }
    }
    for (TensorSpec& input : wiring_.inputs) {
      Link& link = LinkNamed(input.name);
      if (link.giver) {
        return Mismatch(Quote(input.name), " is an input of the pipeline, and ",
                        NameOf(link.giver->step), " gives it too");
      }
      if (link.takers.empty()) return Mismatch("no step takes the input ", Quote(input.name));
      const auto optional = [](const Port& taker) { return taker.spec->optional; };
      if (!pipeline_.is_ensemble) input.optional = std::ranges::all_of(link.takers, optional);
      link.tensor = wiring_.tensor_count++;
    }
    return absl::OkStatus();
  }

  StepWiring::Step& Wired(std::size_t step) {
    return *std::ranges::find(wiring_.steps, step, &StepWiring::Step::index);
  }

  absl::Status Connect(Link& link) {
    const TensorSpec* given = link.tensor ? &wiring_.inputs[*link.tensor] : nullptr;
    if (link.giver) {
      given = link.giver->spec;
      if (!link.takers.empty()) Keep(link);
    }
    for (const Port& taker : link.takers) {
      if (given == nullptr && taker.spec->optional && !taker.renamed) continue;
      if (given == nullptr) {
        return Mismatch(NameOf(taker.step), " takes ", Quote(link.name),
                        ", which no step gives, and which is not among the pipeline's inputs");
      }
      if (!MayAgree(*given, *taker.spec)) {
        return Mismatch(NameOf(taker.step), " takes ", Quote(link.name), " as ",
                        TypeAndShape(*taker.spec), ", and ",
                        link.giver ? NameOf(link.giver->step) + " gives " : "the pipeline takes ",
                        TypeAndShape(*given));
      }
      Wired(taker.step).inputs[taker.index] = link.tensor;
    }
    return absl::OkStatus();
  }

  // Numbers an output of a step. One that has no number is never copied.
  std::size_t Keep(Link& link) {
    if (!link.tensor) link.tensor = wiring_.tensor_count++;
    Wired(link.giver->step).outputs[link.giver->index] = link.tensor;
    return *link.tensor;
  }

  // Unless they are declared, they are what some step gives and none takes.
  absl::Status ChooseOutputs() {
    wiring_.outputs = pipeline_.outputs;
    for (const Link& link : links_) {
      if (!pipeline_.outputs.empty() || !link.takers.empty()) continue;
      wiring_.outputs.emplace_back(*link.giver->spec).name = link.name;
    }
    for (TensorSpec& output : wiring_.outputs) {
      Link& link = LinkNamed(output.name);
      if (!link.giver) return Mismatch("no step gives the output ", Quote(output.name));
      if (!MayAgree(*link.giver->spec, output)) {
        return Mismatch("the output ", Quote(output.name), " is declared ", TypeAndShape(output),
                        ", and ", NameOf(link.giver->step), " gives ",
                        TypeAndShape(*link.giver->spec));
      }
      wiring_.output_tensors.push_back(Keep(link));
    }
    return absl::OkStatus();
  }

  const ModelSpec& pipeline_;
  std::span<const ModelReport* const> models_;
  std::vector<Link> links_;  // In the order in which the steps first name them.
  StepWiring wiring_;
};

}  // namespace

absl::StatusOr<StepWiring> WireSteps(const ModelSpec& pipeline,
                                     std::span<const ModelReport* const> models) {
  return Wirer(pipeline, models).Wire();
}

}  // namespace laneway

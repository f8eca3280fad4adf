// The keys of a pipeline's steps, and the models that they name.

#include <algorithm>
#include <limits>

#include "core/base/text.h"
#include "server/config/choices.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

std::map<std::string, std::string> ReadRenames(const Field& map) {
  std::map<std::string, std::string> names;
  for (const Field& entry : map.Entries()) {
    if (!IsPrintable(entry.Text(), kMaxTensorName)) {
      entry.Fail(Cat("a tensor's name is 1 to ", kMaxTensorName, " bytes of printable text"));
    }
    names.emplace(entry.key(), entry.Text());
  }
  return names;
}

Keys<StepSpec> StepKeys() {
  const Codec<std::map<std::string, std::string>> renames{ReadRenames, PrintTextMap};
  const auto version = AsInteger(1, std::numeric_limits<std::int64_t>::max());
  return {{"model", kReload, Member(&StepSpec::model, AsText(&Field::Text)), kRequired},
          {"version", kReload, Member(&StepSpec::version, version)},
          {"inputs", kReload, Member(&StepSpec::inputs, renames)},
          {"outputs", kReload, Member(&StepSpec::outputs, renames)}};
}

void ReadSteps(const Field& list, ModelSpec& spec) {
  for (const Field& item : list.Items(kMaxSteps)) {
    StepSpec& step = spec.steps.emplace_back();
    if (item.is_scalar()) {
      step.model = item.Text();
    } else {
      ReadKeys(item, StepKeys(), step);
    }
  }
  if (spec.steps.empty()) list.Fail("is empty; list the models that the pipeline runs");
}

ModelConfig& ModelOfStep(std::vector<ModelConfig>& models, const ModelConfig& pipeline,
                         const StepSpec& step) {
  ModelConfig* best = nullptr;
  bool named = false;
  for (ModelConfig& model : models) {
    if (model.spec.name != step.model) continue;
    named = true;
    if (!model.refusal.empty()) {
      throw Error(pipeline.origin, Cat("its step ", step.model, " is not served: ", model.refusal));
    }
    if (step.version.value_or(model.version) != model.version) continue;
    if (best == nullptr || model.version > best->version) best = &model;
  }
  if (best != nullptr) return *best;
  throw Error(pipeline.origin, named ? Cat("a step names version ", step.version.value_or(0),
                                           " of model ", step.model, ", which is not served")
                                     : Cat("a step names the unknown model ", Quote(step.model),
                                           "; ", OfferChoices(step.model, NamesOf(models))));
}

// Every model that the pipeline runs, directly or through another.
std::vector<ModelConfig*> ModelsRunBy(std::vector<ModelConfig>& models, ModelConfig& pipeline) {
  std::vector<ModelConfig*> found = {&pipeline};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const ModelConfig& caller = *found[next];
    for (const StepSpec& step : caller.spec.steps) {
      ModelConfig* model = &ModelOfStep(models, caller, step);
      if (model == &pipeline) {
        throw Error(pipeline.origin, Cat("the steps form a cycle: ", pipeline.spec.name,
                                         " is a step of ", caller.spec.name, ", which it runs"));
      }
      if (std::ranges::count(found, model) == 0) found.push_back(model);
    }
  }
  found.erase(found.begin());
  return found;
}

// Returns whether it has refused it.
bool RefuseIfBroken(std::vector<ModelConfig>& models, ModelConfig& ensemble) {
  try {
    ModelsRunBy(models, ensemble);
    return false;
  } catch (const Error& error) {
    const std::string cause = error.what();
    // The fault of an inner ensemble refuses that one first.
    if (!cause.starts_with(ensemble.origin + ": ")) return false;
    ensemble.refusal = cause.substr(ensemble.origin.size() + 2);
    ensemble.spec = {.name = ensemble.spec.name};
    return true;
  }
}

}  // namespace

Binding<ModelSpec> StepsSection() {
  return {ReadSteps, [](const ModelSpec& spec) { return PrintList(StepKeys(), spec.steps); }};
}

void LinkPipelines(std::vector<ModelConfig>& models) {
  while (std::ranges::any_of(models, [&](ModelConfig& model) {
    return model.spec.is_ensemble && RefuseIfBroken(models, model);
  })) {
  }
  for (ModelConfig& pipeline : models) {
    for (ModelConfig* model : ModelsRunBy(models, pipeline)) {
      model->pipelines.push_back({pipeline.spec.name, pipeline.lane, pipeline.placed_by_cost});
    }
  }
}

}  // namespace laneway::config

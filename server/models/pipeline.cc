#include "server/models/pipeline.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/models/step_wiring.h"

namespace laneway {
namespace {

constexpr std::size_t kMaxStepsInAll = 256;

// A model's state does not count, so that a fault in one version never changes what a pipeline
// means.
absl::StatusOr<std::size_t> IndexOfStep(const Catalog& catalog, const StepSpec& step) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    const ModelConfig& model = catalog.config.models[i];
    if (!catalog.listed(i) || model.spec.name != step.model) continue;
    if (step.version.value_or(model.version) != model.version) continue;
    if (!best || model.version > catalog.config.models[*best].version) best = i;
  }
  if (best) return *best;
  return absl::InvalidArgumentError(Cat("a pipeline's step ", step.model, " is not served"));
}

// Adds the steps of `inner`, a pipeline that stands in `place`.
void AddInnerSteps(const Pipeline& inner, const StepWiring::Step& place, Pipeline& outer) {
  outer.fits_ranks = outer.fits_ranks || inner.fits_ranks;
  std::vector<Pipeline::Tensor> numbers = place.inputs;
  while (numbers.size() < inner.tensor_count) numbers.emplace_back(outer.tensor_count++);
  for (std::size_t i = 0; i < inner.outputs.size(); ++i) {
    if (place.outputs[i]) numbers[inner.outputs[i]] = place.outputs[i];
  }
  for (const Pipeline::Step& step : inner.steps) {
    Pipeline::Step& added =
        outer.steps.emplace_back(Pipeline::Step{step.model, step.inputs, step.outputs});
    for (auto* tensors : {&added.inputs, &added.outputs}) {
      for (Pipeline::Tensor& tensor : *tensors) tensor = tensor ? numbers[*tensor] : tensor;
    }
  }
}

// The step that streams begins last, but for those that run for each of its parts.
absl::Status ScheduleSteps(const Catalog& catalog, Pipeline& pipeline) {
  std::vector<std::optional<std::size_t>> givers(pipeline.tensor_count);
  for (std::size_t i = 0; i < pipeline.steps.size(); ++i) {
    Pipeline::Step& step = pipeline.steps[i];
    for (const Pipeline::Tensor& input : step.inputs) {
      const std::optional<std::size_t> giver = input ? givers[*input] : std::nullopt;
      if (!giver) continue;
      step.per_part = step.per_part || giver == pipeline.stream || pipeline.steps[*giver].per_part;
      if (giver != pipeline.stream) step.after.push_back(*giver);
    }
    for (const Pipeline::Tensor& output : step.outputs) {
      if (output) givers[*output] = i;
    }
    if (!catalog.report.models[step.model].streams) continue;
    if (pipeline.stream) {
      return absl::InvalidArgumentError(
          Cat("only one step may stream, and both ",
              catalog.config.models[pipeline.steps[*pipeline.stream].model].spec.name, " and ",
              catalog.config.models[step.model].spec.name, " do"));
    }
    pipeline.stream = i;
  }
  for (std::size_t i = 0; pipeline.stream && i < pipeline.steps.size(); ++i) {
    if (i != pipeline.stream && !pipeline.steps[i].per_part) {
      pipeline.steps[*pipeline.stream].after.push_back(i);
    }
  }
  return absl::OkStatus();
}

// Those of its steps that are pipelines have been joined.
absl::Status JoinPipeline(Catalog& catalog, std::size_t index,
                          const std::vector<std::size_t>& models) {
  const ModelSpec& spec = catalog.config.models[index].spec;
  std::vector<const ModelReport*> reports;
  reports.reserve(models.size());
  for (const std::size_t model : models) reports.push_back(&catalog.report.models[model]);
  LANEWAY_ASSIGN_OR_RETURN(const StepWiring wiring, WireSteps(spec, reports));
  Pipeline pipeline{.tensor_count = wiring.tensor_count,
                    .outputs = wiring.output_tensors,
                    .fits_ranks = spec.is_ensemble};
  for (const StepWiring::Step& step : wiring.steps) {
    if (const auto& inner = catalog.entries[models[step.index]].pipeline) {
      AddInnerSteps(*inner, step, pipeline);
    } else {
      pipeline.steps.push_back({models[step.index], step.inputs, step.outputs});
    }
  }
  if (pipeline.steps.size() > kMaxStepsInAll) {
    return absl::InvalidArgumentError(
        Cat("it has over ", kMaxStepsInAll, " steps, with those of the pipelines that it runs"));
  }
  LANEWAY_RETURN_IF_ERROR(ScheduleSteps(catalog, pipeline));
  const auto name = [](std::string* out, const StepSpec& step) { *out += step.model; };
  catalog.report.models[index] = {
      .inputs = wiring.inputs,
      .outputs = wiring.outputs,
      .description = "steps: " + absl::StrJoin(spec.steps, ", ", name),
      .streams = pipeline.stream.has_value(),
      .takes_parameters = std::ranges::any_of(reports, &ModelReport::takes_parameters),
      .any_output_shapes = (spec.is_ensemble || spec.outputs.empty()) &&
                           std::ranges::any_of(reports, &ModelReport::any_output_shapes)};
  catalog.entries[index].pipeline = std::make_shared<const Pipeline>(std::move(pipeline));
  return absl::OkStatus();
}

}  // namespace

absl::Status JoinPipelines(Catalog& catalog) {
  std::vector<std::size_t> pipelines;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    catalog.entries[i].pipeline.reset();
    if (catalog.listed(i) && catalog.config.models[i].spec.is_pipeline()) pipelines.push_back(i);
  }
  // More pipelines run an inner one than run any pipeline around it.
  std::ranges::stable_sort(pipelines, std::greater(), [&](std::size_t i) {
    return catalog.config.models[i].pipelines.size();
  });
  for (const std::size_t index : pipelines) {
    const ModelConfig& config = catalog.config.models[index];
    std::vector<std::size_t> models;
    models.reserve(config.spec.steps.size());
    for (const StepSpec& step : config.spec.steps) {
      LANEWAY_ASSIGN_OR_RETURN(models.emplace_back(), IndexOfStep(catalog, step));
    }
    LANEWAY_RETURN_IF_ERROR(WithContext(JoinPipeline(catalog, index, models),
                                        Cat(config.origin, ": pipeline ", config.spec.name)));
  }
  return absl::OkStatus();
}

}  // namespace laneway

// The keys of a model.

#include <absl/strings/str_join.h>

#include <algorithm>
#include <limits>

#include "core/base/text.h"
#include "server/config/choices.h"
#include "server/config/description.h"
#include "server/config/model_files.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

constexpr std::int64_t kMaxVersion = std::numeric_limits<std::int64_t>::max();
constexpr std::size_t kMaxOptionItems = 4096;
constexpr std::size_t kMaxModelName = 256;
constexpr std::size_t kMaxOptionName = 256 + 64;  // It may be a tensor's name and a suffix.

std::filesystem::file_status StatusOfExisting(const Field& field, std::string_view advice) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(field.Path(), error);
  if (error) {
    field.Fail(Cat("cannot find ", Quote(field.Path().native()), ": ", error.message(), advice));
  }
  return status;
}

std::string ReadHandler(const Field& field, const BuiltIns& built_ins) {
  const std::vector<std::string_view> names(built_ins.handlers.begin(), built_ins.handlers.end());
  std::string word = Keyword(field.Text());
  if (std::ranges::find(names, word) != names.end()) return word;
  const bool looks_like_path = word.find_first_of("/.") != std::string::npos;
  const std::string advice =
      looks_like_path ? "" : Cat("; nor is it a built-in handler; ", OfferChoices(word, names));
  if (!is_regular_file(StatusOfExisting(field, advice))) {
    field.Fail(Cat(Quote(field.Path().native()), " is not a file; expected a shared library"));
  }
  return field.Path();
}

std::string ReadOption(const Field& field) {
  if (!IsPrintable(field.key(), kMaxOptionName)) {
    field.Fail(Cat("an option's name is 1 to ", kMaxOptionName, " bytes of printable text"));
  }
  if (!field.is_list()) return field.Text();
  std::vector<std::string> items;
  for (const Field& item : field.Items(kMaxOptionItems)) {
    if (item.Text().find(',') != std::string::npos) {
      item.Fail("cannot contain a comma, since the handler gets the items joined by commas");
    }
    items.push_back(item.Text());
  }
  return absl::StrJoin(items, ",");
}

// These options override those of a preset or a description one by one.
Binding<ModelSpec> OptionsSection() {
  return {[](const Field& map, ModelSpec& spec) {
            for (const Field& option : map.Entries())
              spec.options[option.key()] = ReadOption(option);
          },
          [](const ModelSpec& spec) { return PrintTextMap(spec.options); }};
}

Binding<ModelSpec> MaxBatchKey() { return Member(&ModelSpec::max_batch, AsInteger(1, kMaxBatch)); }

// A package trusts the sizes of its inputs, so a configuration may only repeat those that the
// package describes.
Binding<ModelSpec> InputsSection() {
  const Binding<ModelSpec> inputs = TensorsSection(&ModelSpec::inputs, &ModelSpec::input_sizes);
  const auto read = [=](const Field& list, ModelSpec& spec) {
    const ModelSpec described = spec;
    inputs.read(list, spec);
    if (described.inputs.empty() || spec == described) return;
    Value own = inputs.print(described);
    own.layout = kOneLine;
    list.Fail(Cat("differs from the inputs that ", Quote(spec.file), " describes, which are ",
                  ToYaml(own), "; remove the key"));
  };
  return {read, inputs.print};
}

Binding<ModelSpec> OutputsSection() {
  return TensorsSection(&ModelSpec::outputs, &ModelSpec::output_sizes);
}

const std::string& ReadModelName(const Field& field) {
  if (const auto cause = WhyNotModelName(field.Text())) field.Fail(*cause);
  return field.Text();
}

ModelConfig FromPreset(const ModelPreset& preset, std::size_t lane_count) {
  return {.spec = preset.spec,
          .lane = preset.in_first_lane ? 0 : lane_count - 1,
          .origin = Cat("built-in model ", Quote(preset.spec.name))};
}

const ModelPreset* FindPreset(const BuiltIns& built_ins, const std::string& name) {
  const auto named = [&](const ModelPreset& preset) { return preset.spec.name == name; };
  const auto found = std::ranges::find_if(built_ins.models, named);
  return found == built_ins.models.end() ? nullptr : &*found;
}

void SetHandler(ModelConfig& model, const std::string& handler, std::size_t lane_count) {
  model.spec = {.name = model.spec.name, .handler = handler};
  model.lane = lane_count - 1;
  model.placed_by_cost = true;
}

// An onnx model takes ONNX Runtime from its interpreter's packages.
bool UsesPython(const ModelSpec& spec) { return spec.has_own_process() || spec.handler == "onnx"; }

void CheckPythonKeys(const Field& item, const ModelSpec& spec) {
  if (spec.has_own_process() && spec.file.empty()) {
    item.Fail("needs the key 'file': a Python file with a class Model");
  }
  if (const auto field = item.Find("python"); field && !UsesPython(spec)) {
    field->Fail("is only for a model whose handler is python or onnx");
  }
  if (const auto field = item.Find("instances"); field && !spec.has_own_process()) {
    field->Fail("is only for a model whose handler is python");
  }
}

void CheckPipelineKeys(const Field& item) {
  for (const char* key :
       {"handler", "file", "max_batch", "slice_rows", "execution_limit", "rerun", "options"}) {
    if (const auto field = item.Find(key)) {
      field->Fail("is not for a pipeline; give it to the model of a step");
    }
  }
}

// A pipeline does not print the keys that only its steps' models have.
Binding<ModelConfig> UnlessPipeline(const Binding<ModelConfig>& key) {
  return {key.read, [=](const ModelConfig& model) {
            return model.spec.is_pipeline() ? Value() : key.print(model);
          }};
}

// A built-in model's name starts the model from its preset, and a `handler` discards that preset.
// The table keeps references to both arguments.
Keys<ModelConfig> ModelKeys(const std::vector<LaneConfig>& lanes, const BuiltIns& built_ins) {
  using Model = ModelConfig;
  const Binding<Model> name{[&](const Field& field, Model& model) {
                              model.spec.name = ReadModelName(field);
                              const ModelPreset* preset = FindPreset(built_ins, model.spec.name);
                              if (preset != nullptr) model = FromPreset(*preset, lanes.size());
                            },
                            [](const Model& model) { return model.spec.name; }};
  const Binding<Model> handler{[&](const Field& field, Model& model) {
                                 SetHandler(model, ReadHandler(field, built_ins), lanes.size());
                               },
                               [](const Model& model) { return model.spec.handler; }};
  const Binding<Model> file{
      [&](const Field& field, Model& model) {
        StatusOfExisting(field, "");
        // A built-in model's name stands for its handler only if the file implies no other.
        const std::string implied = HandlerOf(field.Path());
        if (!implied.empty() && !model.placed_by_cost) SetHandler(model, implied, lanes.size());
        model.spec.file = field.Path();
        if (const ModelPreset* preset = FindPreset(built_ins, model.spec.name)) {
          for (const auto& option : preset->options_dropped_by_file)
            model.spec.options.erase(option);
        }
        if (const absl::Status read = ReadDescription(model.spec); !read.ok()) {
          field.Fail(Cat(Quote(model.spec.file), ": ", read.message()));
        }
      },
      [](const Model& model) { return model.spec.file.empty() ? Value() : model.spec.file; }};
  const Binding<Model> lane{[&](const Field& field, Model& model) {
                              model.lane = AsLane(lanes).read(field);
                              model.placed_by_cost = false;
                            },
                            [&](const Model& model) {
                              return model.placed_by_cost ? Value()
                                                          : AsLane(lanes).print(model.lane);
                            }};
  const Codec<std::int64_t> instances{AsInteger(1, kMaxInstances).read, [](std::int64_t count) {
                                        return count == 1 ? Value() : Cat(count);
                                      }};
  const auto spec = [](const Binding<ModelSpec>& key) { return Inside(&Model::spec, key); };
  const Binding<Model> steps{[&](const Field& list, Model& model) {
                               SetHandler(model, "pipeline", lanes.size());
                               StepsSection().read(list, model.spec);
                             },
                             spec(StepsSection()).print};
  return {
      {"name", kReload, name, kRequired},
      {"version", kReload, Member(&Model::version, AsInteger(1, kMaxVersion))},
      {"handler", kReload, UnlessPipeline(handler)},
      {"file", kReload, file},
      {"steps", kReload, steps},
      {"python", kReload, spec(Member(&ModelSpec::python, AsProgram()))},
      {"instances", kReload, spec(Member(&ModelSpec::instances, instances))},
      {"lane", kReload, lane},
      {"max_batch", kReload, UnlessPipeline(spec(MaxBatchKey()))},
      {"slice_rows", kReload, spec(Member(&ModelSpec::slice_rows, AsInteger(0, kMaxSliceRows)))},
      {"execution_limit", kReload, UnlessPipeline(Member(&Model::execution_limit, AsDuration()))},
      {"rerun", kReload, UnlessPipeline(Member(&Model::rerun, AsSwitch()))},
      {"options", kReload, spec(OptionsSection())},
      {"inputs", kReload, spec(InputsSection())},
      {"outputs", kReload, spec(OutputsSection())},
  };
}

// A repository says what its models are, and an entry of `models` says only how they are served.
Keys<ModelConfig> RepositoryModelKeys(const std::vector<LaneConfig>& lanes,
                                      const BuiltIns& built_ins) {
  Keys<ModelConfig> keys = ModelKeys(lanes, built_ins);
  std::erase_if(keys, [](const Key<ModelConfig>& key) {
    return key.name == "handler" || key.name == "file" || key.name == "steps" ||
           key.name == "inputs" || key.name == "outputs";
  });
  for (Key<ModelConfig>& key : keys) {
    if (key.name == "name" || key.name == "version") key.binding.read = [](auto&, auto&) {};
  }
  return keys;
}

// Returns false unless the item names a model of the repository.
bool AdjustRepositoryModel(const Field& item, Config& config, const BuiltIns& built_ins) {
  const std::optional<Field> version = item.Find("version");
  bool named = false;
  bool found = false;
  for (ModelConfig& model : config.models) {
    if (model.spec.name != item.Require("name").Text()) continue;
    named = true;
    if (!model.refusal.empty()) return true;
    if (version && AsInteger(0, kMaxVersion).read(*version) != model.version) continue;
    found = true;
    for (const char* key : {"handler", "file", "steps", "inputs", "outputs"}) {
      if (const auto field = item.Find(key)) {
        field->Fail(Cat("the repository has a model ", model.spec.name, ", and decides this"));
      }
    }
    if (const auto options = item.Find("options"); options && model.spec.triton) {
      options->Fail("a model.py that was written for Triton reads `parameters` in config.pbtxt");
    }
    ReadKeys(item, RepositoryModelKeys(config.lanes, built_ins), model);
    CheckPythonKeys(item, model.spec);
    if (model.spec.is_pipeline()) CheckPipelineKeys(item);
  }
  if (named && !found) version->Fail("the repository does not serve this version");
  return named;
}

// Returns those that are not the repository's.
std::vector<ModelConfig> ReadModels(const Field& list, Config& config, const BuiltIns& built_ins) {
  const std::vector<LaneConfig>& lanes = config.lanes;
  std::vector<ModelConfig> models;
  std::vector<std::size_t> places;  // Of each in the list.
  const std::vector<Field> items = list.Items(kMaxModels);
  for (const Field& item : items) {
    if (config.model_repository && AdjustRepositoryModel(item, config, built_ins)) continue;
    ModelConfig model;
    ReadKeys(item, ModelKeys(lanes, built_ins), model);
    if (model.spec.handler.empty() && config.model_repository) {
      item.Fail(Cat("the repository has no model ", Quote(model.spec.name), "; ",
                    OfferChoices(model.spec.name, NamesOf(config.models))));
    }
    if (model.spec.handler.empty()) {
      item.Fail(Cat("needs the key 'handler', since ", Quote(model.spec.name),
                    " is not a built-in model; ",
                    OfferChoices(model.spec.name, NamesOf(built_ins.models))));
    }
    CheckPythonKeys(item, model.spec);
    if (model.spec.is_pipeline()) CheckPipelineKeys(item);
    // Other items are blanked rather than removed, so that an error gives the right index.
    std::vector<std::string_view> taken(&item - items.data());
    for (std::size_t i = 0; i < models.size(); ++i) {
      if (models[i].version == model.version) taken[places[i]] = models[i].spec.name;
    }
    places.push_back(taken.size());
    item.Require("name").CheckUnused(taken);
    model.origin = item.Origin();
    models.push_back(std::move(model));
  }
  if (models.empty() && !config.model_repository) {
    list.Fail("is empty; list a model, or remove the key for the built-in ones");
  }
  return models;
}

Value PrintModels(const Config& config, const BuiltIns& built_ins) {
  Value list(Node::Kind::kList, kBlock);
  const Keys<ModelConfig> own = ModelKeys(config.lanes, built_ins);
  const Keys<ModelConfig> of_repository = RepositoryModelKeys(config.lanes, built_ins);
  for (const ModelConfig& model : config.models) {
    if (!model.refusal.empty()) continue;
    list.children.push_back(PrintKeys(model.repository ? of_repository : own, model));
  }
  return list.children.empty() ? Value() : list;
}

}  // namespace

Keys<ModelSpec> DescriptionKeys() {
  return {{"max_batch", kReload, MaxBatchKey()},
          {"options", kReload, OptionsSection()},
          {"inputs", kReload, InputsSection(), kRequired},
          {"outputs", kReload, OutputsSection(), kRequired}};
}

std::optional<std::string> WhyNotModelName(const std::string& name) {
  const auto allowed = [](char c) { return c == '/' || IsName({&c, 1}); };
  if (!name.empty() && name.size() <= kMaxModelName && std::ranges::all_of(name, allowed)) {
    return std::nullopt;
  }
  return Cat(Quote(name), " is not a name: use 1 to ", kMaxModelName,
             " letters, digits, '_', '-', '.' and '/'");
}

Binding<Config> ModelsSection(const BuiltIns& built_ins) {
  return {[&](const Field& list, Config& config) {
            if (!config.model_repository) config.models.clear();
            std::ranges::move(ReadModels(list, config, built_ins),
                              std::back_inserter(config.models));
            if (config.models.size() > kMaxModels) {
              list.Fail(Cat("with the repository's, there are over ", kMaxModels, " models"));
            }
            config.lists_models = true;
          },
          [&](const Config& config) { return PrintModels(config, built_ins); }};
}

void FinishModels(Config& config) {
  LinkPipelines(config.models);
  std::vector<std::string> refusals;
  for (ModelConfig& model : config.models) {
    ModelSpec& spec = model.spec;
    if (UsesPython(spec) && spec.python.empty()) spec.python = config.python;
    if (model.refusal.empty()) continue;
    refusals.push_back(Cat("model ", spec.name, " is not served: ", model.refusal));
  }
  if (!refusals.empty() && refusals.size() == config.models.size()) {
    throw Error(OneLine(config.model_repository->native()), absl::StrJoin(refusals, "\n"));
  }
  std::ranges::move(refusals, std::back_inserter(config.warnings));
}

std::vector<ModelConfig> DefaultModels(const BuiltIns& built_ins, std::size_t lane_count) {
  std::vector<ModelConfig> models;
  models.reserve(built_ins.models.size());
  for (const ModelPreset& preset : built_ins.models) {
    models.push_back(FromPreset(preset, lane_count));
  }
  return models;
}

}  // namespace laneway::config

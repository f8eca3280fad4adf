// The folders of a model repository: its models, their versions and their files.

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <set>

#include "server/config/pbtxt.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

namespace fs = std::filesystem;

struct Backend {
  std::string_view backend;
  std::string_view platform;
  std::string_view file;
  std::string_view handler;  // Empty if Laneway has none.
};

constexpr std::array<Backend, 8> kBackends = {{
    {"onnxruntime", "onnxruntime_onnx", "model.onnx", "onnx"},
    {"pytorch", "pytorch_libtorch", "model.pt", "torch"},
    {"pytorch", "torch_aoti", "model.pt2", "torch"},
    {"python", "", "model.py", "python"},
    {"", "ensemble", "", "pipeline"},
    {"tensorrt", "tensorrt_plan", "model.plan", ""},
    {"tensorflow", "tensorflow_savedmodel", "model.savedmodel", ""},
    {"openvino", "", "model.xml", ""},
}};

// Sorted, and without those that are hidden.
std::vector<std::string> Subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const std::string name = next->path().filename();
    if (std::error_code gone; !name.starts_with('.') && next->is_directory(gone)) {
      names.push_back(name);
    }
  }
  if (error) throw Error(OneLine(folder.native()), "cannot read the folder: " + error.message());
  std::ranges::sort(names);
  return names;
}

bool IsThere(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

std::set<std::int64_t> ChooseVersions(const pbtxt::Model& file, const fs::path& folder) {
  std::set<std::int64_t> versions;
  for (const std::string& name : Subfolders(folder)) {
    std::int64_t version = 0;
    if (absl::SimpleAtoi(name, &version) && version >= 0 && Cat(version) == name) {
      versions.insert(version);
    }
  }
  // An ensemble's version folder is empty, and so Git does not keep it.
  if (versions.empty() && file.has_ensemble_scheduling()) versions = {1};
  if (versions.empty()) throw Error("its folder", "has no version folder, such as 1");
  const pbtxt::VersionPolicy& policy = file.version_policy();
  if (policy.has_specific()) {
    for (const std::int64_t version : policy.specific().versions()) {
      if (versions.contains(version)) continue;
      RefuseSetting("version_policy names version ", version, ", which has no folder");
    }
    versions = {policy.specific().versions().begin(), policy.specific().versions().end()};
  } else if (!policy.has_all()) {
    const std::size_t count = policy.has_latest() ? policy.latest().num_versions() : 1;
    while (versions.size() > count) versions.erase(versions.begin());
  }
  if (versions.empty()) RefuseSetting("version_policy chooses no version");
  return versions;
}

// The one that the configuration names, or else the one whose file is there.
const Backend& ChooseBackend(const pbtxt::Model& file, const fs::path& version) {
  const bool named = !file.backend().empty() || !file.platform().empty();
  const auto is_named = [&](const Backend& each) {
    return (file.backend().empty() || file.backend() == each.backend) &&
           (file.platform().empty() || file.platform() == each.platform);
  };
  const auto has_file = [&](const Backend& each) {
    if (file.has_ensemble_scheduling() || each.file.empty()) {
      return file.has_ensemble_scheduling() && each.file.empty();
    }
    const fs::path own = file.default_model_filename();
    return own.empty() ? IsThere(version / each.file)
                       : own.extension() == fs::path(each.file).extension();
  };
  const auto* found = std::ranges::find_if(
      kBackends, [&](const Backend& each) { return is_named(each) && has_file(each); });
  if (found == kBackends.end() && named) found = std::ranges::find_if(kBackends, is_named);
  if (found != kBackends.end() && !found->handler.empty()) return *found;
  if (found == kBackends.end() && !named) {
    throw Error("version " + version.filename().native(),
                "has no model.onnx, model.pt or model.py, and no config.pbtxt names a backend");
  }
  const std::string which = found != kBackends.end() ? Cat("the backend ", Quote(found->backend))
                            : file.platform().empty()
                                ? Cat("the backend ", Quote(file.backend()))
                                : Cat("the platform ", Quote(file.platform()));
  throw Error(named ? kPbtxtName : Cat(version.filename().native(), '/', found->file),
              which + " is not supported; Laneway has onnxruntime, pytorch, python and ensembles");
}

ModelConfig ReadVersion(pbtxt::Model file, const fs::path& folder, ModelConfig model,
                        std::vector<std::string>& notes) {
  const fs::path version = folder / Cat(model.version);
  const Backend& backend = ChooseBackend(file, version);
  model.spec.handler = backend.handler;
  file.set_name(model.spec.name);
  file.set_backend(std::string(backend.backend));
  file.set_platform(std::string(backend.platform));
  if (!backend.file.empty()) {
    if (file.default_model_filename().empty()) {
      file.set_default_model_filename(std::string(backend.file));
    }
    fs::path path = version / file.default_model_filename();
    std::error_code error;
    // An ONNX model with external weights may be a folder.
    if (backend.handler == "onnx" && fs::is_directory(path, error)) path /= backend.file;
    if (!fs::is_regular_file(path, error)) {
      throw Error(OneLine(path.lexically_relative(folder).native()), "there is no such file");
    }
    model.spec.file = path;
  }
  ApplyTensors(file, model.spec, notes);
  ApplySettings(file, folder, model, notes);
  return model;
}

std::vector<ModelConfig> ReadModelFolder(const fs::path& folder, ModelConfig model,
                                         std::vector<std::string>& warnings) {
  if (const auto cause = WhyNotModelName(folder.filename())) throw Error("its folder", *cause);
  const pbtxt::Model file = ReadPbtxt(folder);
  if (!file.name().empty() && file.name() != model.spec.name) {
    RefuseSetting("name is ", Quote(file.name()), ", and must be that of the model's folder");
  }
  RefuseMissingFeatures(file);
  std::vector<ModelConfig> models;
  std::vector<std::string> notes;
  for (const std::int64_t version : ChooseVersions(file, folder)) {
    model.version = version;
    notes.clear();
    models.push_back(ReadVersion(file, folder, model, notes));
  }
  if (!notes.empty()) {
    warnings.push_back(Cat("model ", model.spec.name,
                           ": these settings have no effect: ", absl::StrJoin(notes, "; ")));
  }
  return models;
}

}  // namespace

void ReadRepository(const fs::path& root, Config& config) {
  const std::string origin = OneLine(root.native());
  if (IsThere(root / kPbtxtName)) {
    throw Error(origin, "is one model's folder; name the folder that holds it");
  }
  config.models.clear();
  for (const std::string& name : Subfolders(root)) {
    ModelConfig model{.spec = {.name = OneLine(name)},
                      .lane = config.lanes.size() - 1,
                      .placed_by_cost = true,
                      .origin = OneLine((root / name).native()),
                      .repository = std::make_shared<RepositoryModel>()};
    try {
      std::ranges::move(ReadModelFolder(root / name, model, config.warnings),
                        std::back_inserter(config.models));
    } catch (const Error& error) {
      model.refusal = error.what();
      config.models.push_back(std::move(model));
    }
  }
  if (config.models.empty()) throw Error(origin, "has no models; each is a folder in it");
  if (config.models.size() > kMaxModels) {
    throw Error(origin, Cat("has over ", kMaxModels, " models, with their versions"));
  }
}

}  // namespace laneway::config

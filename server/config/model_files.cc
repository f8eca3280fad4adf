#include "server/config/model_files.h"

#include <algorithm>

#include "core/base/text.h"
#include "server/config/choices.h"
#include "server/config/description.h"
#include "server/config/sections.h"

namespace laneway {
namespace config {
namespace {

// Throws Error, as a configuration's readers do.
ModelConfig ModelOfFile(const std::filesystem::path& file, const Config& config) {
  const std::string origin = OneLine(file.native());
  const std::string extension = Keyword(file.extension().native());
  if (extension == ".yaml" || extension == ".yml") {
    throw Error(origin,
                Cat("is a configuration, not a model; serve it with `laneway serve --config ",
                    origin, "`, or check it alone"));
  }
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(file, error);
  if (error) throw Error(origin, Cat("cannot find it: ", error.message()));
  if (!is_regular_file(status)) throw Error(origin, "is not a file; name each model's file");

  ModelSpec spec{
      .name = file.stem(), .handler = HandlerOf(file), .file = std::filesystem::absolute(file)};
  if (spec.handler.empty()) {
    throw Error(origin,
                "its extension implies no handler, as .onnx, .pt2 and .py do; give the model a "
                "`handler` in a configuration, and use --config");
  }
  if (const auto cause = WhyNotModelName(spec.name)) {
    throw Error(origin, Cat("a model is named after its file, and ", *cause));
  }
  for (const ModelConfig& other : config.models) {
    if (other.spec.name != spec.name) continue;
    throw Error(origin, Cat("duplicate model name ", Quote(spec.name), ", first given by ",
                            other.origin, "; a model is named after its file"));
  }
  if (const absl::Status read = ReadDescription(spec); !read.ok()) {
    throw Error(origin, std::string(read.message()));
  }
  if (spec.handler == "torch" && spec.inputs.empty()) {
    throw Error(
        origin,
        "does not describe its tensors, as a whole file from laneway.export does; export it "
        "with that, or declare `inputs` and `outputs` in a configuration, and use --config");
  }
  return {.spec = std::move(spec),
          .lane = config.lanes.size() - 1,
          .placed_by_cost = true,
          .origin = origin};
}

}  // namespace
}  // namespace config

std::string HandlerOf(const std::filesystem::path& file) {
  const std::string extension = config::Keyword(file.extension().native());
  if (extension == ".py") return "python";
  if (extension == ".onnx") return "onnx";
  return extension == ".pt" || extension == ".pt2" ? "torch" : "";
}

absl::StatusOr<Config> LoadModelFiles(const std::vector<std::string>& files) {
  if (files.size() > config::kMaxModels) {
    return absl::InvalidArgumentError(
        Cat(files.size(), " files are over the limit of ", config::kMaxModels, " models"));
  }
  try {
    Config loaded = DefaultConfig({});
    loaded.lists_models = true;
    for (const std::string& file : files)
      loaded.models.push_back(config::ModelOfFile(file, loaded));
    return loaded;
  } catch (const config::Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace laneway

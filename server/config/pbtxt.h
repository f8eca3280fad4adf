// Reading one model of a repository. Each of these throws Error for a model that cannot be served.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/base/text.h"
#include "proto/repository.pb.h"
#include "server/config/config.h"
#include "server/config/document.h"

namespace laneway::config {

inline constexpr const char* kPbtxtName = "config.pbtxt";

template <typename... Parts>
[[noreturn]] void RefuseSetting(const Parts&... parts) {
  throw Error(kPbtxtName, Cat(parts...));
}

// A model with no such file has an empty configuration.
pbtxt::Model ReadPbtxt(const std::filesystem::path& folder);
// With the fields that are unset, as Triton gives it to a Python model.
std::string PbtxtAsJson(const pbtxt::Model& file);
// One for each line of a file in the model's folder.
std::vector<std::string> ReadLabels(const std::filesystem::path& folder, const std::string& name);

// These two take a model whose handler and file are set. They add to `notes` each setting that has
// no effect, or another than in Triton.
void ApplyTensors(const pbtxt::Model& file, ModelSpec& spec, std::vector<std::string>& notes);
void ApplySettings(const pbtxt::Model& file, const std::filesystem::path& folder,
                   ModelConfig& model, std::vector<std::string>& notes);
// Refuses the settings that change answers and that Laneway lacks.
void RefuseMissingFeatures(const pbtxt::Model& file);

}  // namespace laneway::config

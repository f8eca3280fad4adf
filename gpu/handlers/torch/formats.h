// The kinds of file that OpenProgram chooses between.
#pragma once

#include <memory>
#include <string>

#include "gpu/handlers/torch/program.h"

namespace laneway::pytorch {

// With `as_saved`, each tensor stays on the device that it was saved from.
std::unique_ptr<Program> OpenScript(const Settings& settings, at::Device device, bool as_saved);

// `name` is the model's within the package, and `wrapper` the source code packed with it.
std::unique_ptr<Program> OpenPackage(const Settings& settings, at::Device device,
                                     const std::string& name, const std::string& wrapper);

}  // namespace laneway::pytorch

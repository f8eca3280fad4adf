// The inputs that an AOTInductor package was compiled for.
//
// A package reads whatever memory it is given as those inputs. Its own checks are off by default,
// and when on they refuse a batch of one, which works. So they are read from the source code that
// is packed with it, and the handler applies them itself.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpu/handlers/torch/settings.h"

namespace laneway::pytorch {

struct CompiledAxis {
  SizeRange range;
  std::optional<std::int64_t> stride;
  std::optional<Axis> same_as;  // The package reads the size from there, and not from here.
};

struct CompiledInput {
  std::string type;  // As c10::toString has it: "Long".
  std::vector<CompiledAxis> axes;
};

std::vector<CompiledInput> ReadSignature(const std::string& wrapper);

}  // namespace laneway::pytorch

// Readers of untrusted bytes, as libFuzzer and the ordinary tests both drive them.
#pragma once

#include <absl/status/status.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/text.h"

namespace laneway::fuzz {

struct Target {
  const char* name;
  // Whether the reader accepted the input. Throws if it broke a promise, either way.
  bool (*read)(std::string_view input);
  // Inputs that it must accept, which are where the fuzzer starts.
  std::vector<std::string> (*seeds)();
};

Target ChannelTarget();
Target ConfigTarget();
Target FilesTarget();
Target HttpTarget();
Target RequestTarget();

inline void Promise(bool kept, std::string_view promise) {
  if (!kept) throw std::logic_error(Cat("broken promise: ", promise));
}

// Returns false, for a refusal that can go in a log as it is.
inline bool Refused(const absl::Status& status) {
  const std::string cause(status.message());
  Promise(!cause.empty() && OneLine(cause) == cause,
          "a refusal is one line of text: " + Quote(cause));
  return false;
}

}  // namespace laneway::fuzz

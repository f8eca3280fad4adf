// Reads the environment. It needs only the standard library, so the launch gates can include it.
#pragma once

#include <cstdlib>
#include <string>

namespace laneway {

// Empty if it is not set.
inline std::string EnvironmentVariable(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread changes the environment meanwhile.
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace laneway

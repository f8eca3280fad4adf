// libFuzzer's entry points, for the target that LANEWAY_FUZZ_TARGET names.

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "tests/fuzz/target.h"

// Writes the seeds to the folder $FUZZ_CORPUS.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const char* folder = std::getenv("FUZZ_CORPUS");
  if (folder == nullptr) return 0;
  int count = 0;
  for (const std::string& seed : laneway::fuzz::LANEWAY_FUZZ_TARGET().seeds()) {
    std::ofstream(laneway::Cat(folder, "/seed-", count++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  laneway::fuzz::LANEWAY_FUZZ_TARGET().read({reinterpret_cast<const char*>(data), size});
  return 0;
}

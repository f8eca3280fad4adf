#include <gperftools/malloc_extension.h>

#include "server/heap.h"

namespace laneway {

void KeepFreedMemory() { MallocExtension::instance()->SetMemoryReleaseRate(0); }
void ReleaseFreedMemory() { MallocExtension::instance()->ReleaseFreeMemory(); }

std::uint64_t AllocatedBytes() {
  std::size_t bytes = 0;
  MallocExtension::instance()->GetNumericProperty("generic.current_allocated_bytes", &bytes);
  return bytes;
}

}  // namespace laneway

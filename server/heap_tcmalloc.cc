#include <gperftools/malloc_extension.h>

#include "server/heap.h"

namespace laneway {

void KeepFreedMemory() {
  MallocExtension::instance()->SetMemoryReleaseRate(0);
  // What a thread caches cannot be released, and would creep up to 32 MiB over all threads. Much
  // less than this starves the pollers' caches: 1 MiB costs a sixth of the saturated rate.
  MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", 4 << 20);
}

void ReleaseFreedMemory() { MallocExtension::instance()->ReleaseFreeMemory(); }

std::uint64_t AllocatedBytes() {
  std::size_t bytes = 0;
  MallocExtension::instance()->GetNumericProperty("generic.current_allocated_bytes", &bytes);
  return bytes;
}

}  // namespace laneway

#include <gperftools/malloc_extension.h>

#include "server/heap.h"

namespace laneway {

void KeepFreedMemory() {
  MallocExtension::instance()->SetMemoryReleaseRate(0);
  // What a thread caches cannot be released, and would creep up to 32 MiB over all threads. This
  // holds each to tcmalloc's least, 512 KiB, which is still many calls' worth.
  MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", 1 << 20);
}

void ReleaseFreedMemory() { MallocExtension::instance()->ReleaseFreeMemory(); }

std::uint64_t AllocatedBytes() {
  std::size_t bytes = 0;
  MallocExtension::instance()->GetNumericProperty("generic.current_allocated_bytes", &bytes);
  return bytes;
}

}  // namespace laneway

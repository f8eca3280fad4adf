// The front end's allocator: tcmalloc, or a sanitizer's.
#pragma once

#include <cstdint>

namespace laneway {

// Freed memory then stays with the process until ReleaseFreedMemory.
void KeepFreedMemory();
void ReleaseFreedMemory();

std::uint64_t AllocatedBytes();

}  // namespace laneway

// NVTX ranges, for Nsight Systems. They cost a few nanoseconds unless a profiler is attached.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace laneway {

// The ranges of one slot: one for each message in its batch, from launch to completion.
class MessageRanges {
 public:
  // Each range's payload is its message's number in the lane, counted from `first`.
  void Begin(const std::string& label, std::uint64_t first, std::uint32_t messages);
  void End();

 private:
  std::vector<std::uint64_t> open_;
};

}  // namespace laneway

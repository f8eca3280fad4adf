#include "server/net/eviction.h"

#include <algorithm>
#include <functional>

namespace laneway {
namespace {

// A connection that holds this many times less than the largest is not the cause of the overload.
constexpr std::uint64_t kMaxRatioToLargest = 16;
constexpr std::uint64_t kMaxSparedBytes = std::uint64_t{64} << 10U;
constexpr std::uint64_t kMinFreed = std::uint64_t{1} << 20U;
// The most memory that one received byte can cost, which is as part of an empty call.
constexpr std::uint64_t kMaxMemoryPerByte = 1024;

}  // namespace

void Eviction::KeepCandidates(std::vector<ConnectionUsage>& sorted, const Reading& reading) const {
  // Among many uploads, the largest are the nearest to completion. If those were always closed
  // first, no upload would finish under a large enough load.
  std::uint64_t spared_bytes = 0;
  auto spared_end = sorted.begin();
  std::uint64_t sum = 0;
  for (const ConnectionUsage& each : sorted) sum += each.bytes;
  while (sum >= reading.held / 2 && spared_end != sorted.end() &&
         spared_end->bytes <= 2 * max_message_ && spared_bytes + spared_end->bytes <= memory_ / 4) {
    spared_bytes += (spared_end++)->bytes;
  }
  sorted.erase(sorted.begin(), spared_end);
  if (sorted.empty()) return;
  const bool spare_small =
      reading.held <= memory_ || reading.now < grace_ends_ || reading.moved < grace_ends_moved_;
  const std::uint64_t least =
      std::max(sorted.front().bytes / kMaxRatioToLargest, spare_small ? min_candidate_bytes_ : 0);
  std::erase_if(sorted, [least](const ConnectionUsage& each) { return each.bytes < least; });
}

std::vector<ConnectionUsage> Eviction::Choose(std::vector<ConnectionUsage> open,
                                              const Reading& reading) {
  if (reading.now >= freed_by_ || reading.moved >= freed_by_moved_) freeing_ = 0;
  if (reading.held <= threshold() + freeing_) return {};
  std::ranges::sort(open, std::greater(), &ConnectionUsage::bytes);
  KeepCandidates(open, reading);
  if (open.empty()) return {};
  // Later closings do not extend these limits, or a lasting flood would raise the memory bound
  // without end.
  if (freeing_ == 0) {
    freed_by_ = reading.now + std::chrono::milliseconds(250);
    freed_by_moved_ = reading.moved + (memory_ / 8);
  }
  std::size_t count = 0;
  while (count < open.size() && reading.held > threshold() + freeing_) {
    freeing_ += std::max(open[count++].bytes, kMinFreed);
  }
  open.resize(count);
  // Thousands of calls may take seconds to end, and meanwhile their memory is counted against no
  // open connection. Small connections must not be closed for it.
  min_candidate_bytes_ = std::min(open.front().bytes / kMaxRatioToLargest, kMaxSparedBytes);
  grace_ends_ = reading.now + std::chrono::seconds(2);
  // A server short of CPU takes longer still, so the grace period also lasts until enough bytes
  // have moved to explain new memory.
  grace_ends_moved_ = reading.moved + (memory_ / 4 / kMaxMemoryPerByte);
  return open;
}

}  // namespace laneway

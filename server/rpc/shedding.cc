#include "server/rpc/shedding.h"

#include <algorithm>
#include <functional>

namespace laneway {
namespace {

// A connection this many times behind the first is not the cause.
constexpr std::uint64_t kFarBehind = 16;
constexpr std::uint64_t kLargestBystander = std::uint64_t{64} << 10U;
constexpr std::uint64_t kLeastFreed = std::uint64_t{1} << 20U;
// The memory that one received byte can cost, as part of an empty call.
constexpr std::uint64_t kDearestByte = 1024;

}  // namespace

void Shedding::KeepSuspects(std::vector<Burden>& sorted, const Reading& reading) const {
  // In a crowd of uploads the largest are the nearest to their ends. If they always went first, a
  // large enough crowd would finish nothing.
  std::uint64_t spared_bytes = 0;
  auto spared_end = sorted.begin();
  std::uint64_t sum = 0;
  for (const Burden& each : sorted) sum += each.bytes;
  while (sum >= reading.held / 2 && spared_end != sorted.end() &&
         spared_end->bytes <= 2 * max_message_ && spared_bytes + spared_end->bytes <= memory_ / 4) {
    spared_bytes += (spared_end++)->bytes;
  }
  sorted.erase(sorted.begin(), spared_end);
  if (sorted.empty()) return;
  const bool patient =
      reading.held <= memory_ || reading.now < calm_at_ || reading.moved < calm_at_moved_;
  const std::uint64_t least =
      std::max(sorted.front().bytes / kFarBehind, patient ? least_suspect_ : 0);
  std::erase_if(sorted, [least](const Burden& each) { return each.bytes < least; });
}

std::vector<Burden> Shedding::Choose(std::vector<Burden> open, const Reading& reading) {
  if (reading.now >= freed_by_ || reading.moved >= freed_by_moved_) freeing_ = 0;
  if (reading.held <= threshold() + freeing_) return {};
  std::ranges::sort(open, std::greater(), &Burden::bytes);
  KeepSuspects(open, reading);
  if (open.empty()) return {};
  // Later closings do not put these off, or a lasting flood would raise the bound without end.
  if (freeing_ == 0) {
    freed_by_ = reading.now + std::chrono::milliseconds(250);
    freed_by_moved_ = reading.moved + (memory_ / 8);
  }
  std::size_t count = 0;
  while (count < open.size() && reading.held > threshold() + freeing_) {
    freeing_ += std::max(open[count++].bytes, kLeastFreed);
  }
  open.resize(count);
  // Thousands of calls may take seconds to end, and meanwhile their memory is in nobody's account.
  least_suspect_ = std::min(open.front().bytes / kFarBehind, kLargestBystander);
  calm_at_ = reading.now + std::chrono::seconds(2);
  // A starved server takes longer still, and connections that send next to nothing are not why.
  calm_at_moved_ = reading.moved + (memory_ / 4 / kDearestByte);
  return open;
}

}  // namespace laneway

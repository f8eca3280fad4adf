#include "server/rpc/intake.h"

#include "core/text.h"
#include "core/units.h"

namespace laneway {

absl::Status Intake::Post(std::uint64_t bytes, const LaneConfig& lane,
                          std::function<void()> parse) {
  if (bytes_.fetch_add(bytes) >= lane.queue.bytes) {
    bytes_ -= bytes;
    return absl::UnavailableError(Cat("lane ", lane.name, ": the queue is full: queue.bytes is ",
                                      FormatBytes(lane.queue.bytes)));
  }
  thread_.Post([this, bytes, parse = std::move(parse)] {
    bytes_ -= bytes;
    parse();
  });
  return absl::OkStatus();
}

}  // namespace laneway

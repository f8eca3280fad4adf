#include "server/rpc/intake.h"

#include "core/text.h"
#include "core/units.h"

namespace laneway {

absl::Status Intake::Post(std::uint64_t bytes, std::function<void()> parse) {
  if (bytes_.fetch_add(bytes) >= lane_.queue.bytes) {
    bytes_ -= bytes;
    return absl::UnavailableError(Cat("lane ", lane_.name, ": the queue is full: queue.bytes is ",
                                      FormatBytes(lane_.queue.bytes)));
  }
  thread_.Post([this, bytes, parse = std::move(parse)] {
    bytes_ -= bytes;
    parse();
  });
  return absl::OkStatus();
}

}  // namespace laneway

// Chooses the connections to close when they hold too much memory together.
#pragma once

#include <cstdint>
#include <vector>

#include "core/clock.h"

namespace laneway {

// Roughly what one connection holds. Calls that carry nothing cost hundreds of times their bytes,
// so the sum may fall far short of the truth.
struct Burden {
  int fd = -1;
  std::uint64_t bytes = 0;
};

// It only decides, with no thread, socket or clock.
class Shedding {
 public:
  struct Reading {
    std::uint64_t held = 0;   // By all connections, as the allocator counts.
    std::uint64_t moved = 0;  // By all sockets, ever.
    TimePoint now;
  };

  Shedding(std::uint64_t memory, std::uint64_t max_message)
      : memory_(memory), max_message_(max_message) {}

  // Closing begins here. The rest is for what arrives while it takes effect.
  [[nodiscard]] std::uint64_t threshold() const { return memory_ / 4 * 3; }

  // Those of `open` to close now. It takes them as closed.
  std::vector<Burden> Choose(std::vector<Burden> open, const Reading& reading);

 private:
  void KeepSuspects(std::vector<Burden>& sorted, const Reading& reading) const;

  const std::uint64_t memory_;
  const std::uint64_t max_message_;
  // What those just closed held. gRPC is trusted to free it until either of the next two passes.
  std::uint64_t freeing_ = 0;
  TimePoint freed_by_;
  std::uint64_t freed_by_moved_ = 0;
  // A burden under this is taken for a bystander's while the bound holds, and until both of the
  // next two have passed.
  std::uint64_t least_suspect_ = 0;
  TimePoint calm_at_;
  std::uint64_t calm_at_moved_ = 0;
};

}  // namespace laneway

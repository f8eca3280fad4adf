// Chooses the connections to close when they hold too much memory together.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/clock.h"

namespace laneway {

// Roughly what one connection holds. Calls that carry nothing cost hundreds of times their bytes,
// so the sum may fall far short of the truth.
struct ConnectionUsage {
  int fd = -1;
  std::uint64_t bytes = 0;
};

// This class only decides. It has no thread, socket or clock.
class Eviction {
 public:
  struct Reading {
    std::uint64_t held = 0;   // Bytes held by all connections, as the allocator counts them.
    std::uint64_t moved = 0;  // Bytes that all sockets have ever transferred.
    TimePoint now;
  };

  Eviction(std::uint64_t memory, std::uint64_t max_message)
      : memory_(memory), max_message_(max_message) {}

  // Closing begins above this. The rest of the limit is for what arrives while closing takes
  // effect.
  [[nodiscard]] std::uint64_t threshold() const { return memory_ / 4 * 3; }

  // Returns the connections to close now. Later calls assume that the caller closed them.
  std::vector<ConnectionUsage> Choose(std::vector<ConnectionUsage> open, const Reading& reading);

 private:
  void KeepCandidates(std::vector<ConnectionUsage>& sorted, const Reading& reading) const;

  const std::uint64_t memory_;
  const std::uint64_t max_message_;
  // The bytes that recently closed connections held. gRPC is assumed to be freeing them until
  // either the time or the count of moved bytes below is reached.
  std::uint64_t freeing_ = 0;
  TimePoint freed_by_;
  std::uint64_t freed_by_moved_ = 0;
  // A connection that holds fewer bytes than this is spared while memory is within the limit, and
  // also until both the time and the count of moved bytes below are reached.
  std::uint64_t min_candidate_bytes_ = 0;
  TimePoint grace_ends_;
  std::uint64_t grace_ends_moved_ = 0;
};

}  // namespace laneway

// A lane's stream-ordered memory, for use in Enqueue. Nothing here waits for the device, and memory
// may be given back as soon as the work that uses it is enqueued.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <new>

#include "laneway/handler.h"

namespace laneway {

// An allocator in the standard's form. On a GPU, the host must not touch what it gives.
template <typename T>
class LaneAllocator {
 public:
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name.

  explicit LaneAllocator(const LanewayLane& lane) : lane_(&lane) {}
  template <typename Other>
  LaneAllocator(const LaneAllocator<Other>& other) : lane_(&other.lane()) {}

  // Throws std::bad_alloc, which fails the message with RESOURCE_EXHAUSTED.
  [[nodiscard]] T* allocate(std::size_t count) const {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) throw std::bad_alloc();
    void* memory = lane_->allocate(lane_, count * sizeof(T));
    if (memory == nullptr) throw std::bad_alloc();
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t /*count*/) const { lane_->deallocate(lane_, memory); }

  [[nodiscard]] const LanewayLane& lane() const { return *lane_; }
  bool operator==(const LaneAllocator& other) const { return lane_ == other.lane_; }
  bool operator!=(const LaneAllocator& other) const { return lane_ != other.lane_; }

 private:
  const LanewayLane* lane_;
};

struct LaneFree {
  void operator()(void* memory) const { lane->deallocate(lane, memory); }

  const LanewayLane* lane;
};

template <typename T>
using Scratch = std::unique_ptr<T, LaneFree>;

// Room for `count` elements, not initialised.
template <typename T = std::byte>
Scratch<T> MakeScratch(const LanewayLane& lane, std::size_t count) {
  return Scratch<T>(LaneAllocator<T>(lane).allocate(count), LaneFree{&lane});
}

}  // namespace laneway

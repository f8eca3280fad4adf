// The handler's own kernels. Each call enqueues one on a stream, and throws if it cannot.
#pragma once

#include <cstddef>
#include <cstdint>

#include "laneway/handler.h"

#ifdef __CUDACC__
#define LANEWAY_ONNX_BOTH __host__ __device__
#else
#define LANEWAY_ONNX_BOTH
#endif

namespace laneway::onnx {

// A graph is slower to reach a copy engine, which may also be busy with another lane's large
// message.
void CopyOnLane(const LanewayLane& lane, void* to, const void* from, std::size_t bytes);

struct IndexCheck {
  static constexpr int kMaxAxes = 16;

  // Copies one index to `checked`, or writes 0 there if it is outside its axis.
  [[nodiscard]] LANEWAY_ONNX_BOTH bool CopyIfInside(std::size_t i) const {
    return wide ? CopyAs<std::int64_t>(i) : CopyAs<std::int32_t>(i);
  }

  template <typename Index>
  [[nodiscard]] LANEWAY_ONNX_BOTH bool CopyAs(std::size_t i) const {
    const Index index = static_cast<const Index*>(indices)[i];
    const std::int64_t size = sizes[i % axes];
    const bool inside = index < size && index >= (from_end ? -size : 0);
    if (checked != nullptr) static_cast<Index*>(checked)[i] = inside ? index : 0;
    return inside;
  }

  const void* indices = nullptr;
  void* checked = nullptr;  // Null if no copy is wanted.
  bool wide = false;        // INT64, or else INT32.
  bool from_end = false;
  std::size_t count = 0;
  std::size_t axes = 1;  // Successive indices are for successive axes, round and round.
  std::int64_t sizes[kMaxAxes] = {};  // NOLINT(modernize-avoid-c-arrays): a kernel reads it.
};

// If an index is outside its axis, this sets `refused` to `refusal`, unless that is null.
void CheckOnGpu(void* stream, const IndexCheck& check, std::int32_t* refused, std::int32_t refusal);

}  // namespace laneway::onnx

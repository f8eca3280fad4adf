// The shapes of one batch, and where its tensors lie in a slot.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <array>
#include <cstddef>
#include <span>

#include "core/channel/channel.h"
#include "gpu/worker/model.h"

namespace laneway {

using Places = absl::InlinedVector<TensorPlace, 2>;

struct BatchPlan {
  Places inputs;
  Places outputs;  // The largest that they may be.
};

// The bytes from the start of an area to the end of its last tensor.
inline std::uint64_t EndOf(const Places& places) {
  return places.back().offset + places.back().bytes;
}

// Asks the handler for the outputs of these inputs. RESOURCE_EXHAUSTED if they pass `slot_bytes`.
absl::StatusOr<BatchPlan> PlanBatch(const ModelInstance& instance, Places inputs,
                                    std::uint64_t slot_bytes);

// Inputs with `rows` as a varying first dimension, and `length` for other varying ones. Zeroed
// memory is valid data for them.
absl::StatusOr<Places> SampleInputs(const Model& model, std::int64_t rows, std::int64_t length,
                                    std::uint64_t slot_bytes);

// Whether every dimension of `inner` is within that of `outer`.
bool FitsWithin(std::span<const TensorPlace> inner, std::span<const TensorPlace> outer);

// Moves tensors within `area` to larger places, and fills the rest of those with zeros.
void PadTensors(std::byte* area, const Places& from, const Places& to);

// Keeps the leading corner of a tensor, packed where it lies. `shape` must fit within it.
void CropTensor(std::byte* area, TensorPlace& place, ShapeView shape);

// What a handler may write about a batch, from the host or from a kernel.
struct Feedback {
  std::int32_t refused;
  std::array<LanewayExtent, kMaxTensors> actual;
};

// The handler's view of a plan. It points into itself, so it stays where it is made.
class BatchView {
 public:
  struct Memory {
    std::byte* inputs = nullptr;
    std::byte* outputs = nullptr;
    Feedback* feedback = nullptr;
  };

  BatchView(const Model& model, const BatchPlan& plan, const Memory& memory);
  BatchView(const BatchView&) = delete;
  BatchView& operator=(const BatchView&) = delete;

  [[nodiscard]] const LanewayBatch& get() const { return batch_; }

 private:
  absl::InlinedVector<LanewayTensor, 4> tensors_;
  LanewayBatch batch_;
};

}  // namespace laneway

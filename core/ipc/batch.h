// The front end's side of a slot: joining messages into it, and reading what the worker left.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>
#include <absl/strings/cord.h>

#include <span>
#include <string_view>

#include "core/ipc/channel.h"
#include "core/tensor/tensor.h"

namespace laneway {

// Someone else's bytes, and their shape. An optional tensor that is left out has no bytes, and its
// shape is just its message's rows, so that it is joined and sliced like any other.
struct TensorData {
  Shape shape;
  std::string_view data;
  bool absent = false;
  bool of_bytes = false;  // Whether its type is BYTES, whose rows differ in size.
};

// A client's bytes, in the pieces that they arrived in, and their shape.
struct InputData {
  Shape shape;
  absl::Cord data;
  bool absent = false;
};

// One message's outputs, and its inputs, in the order declared.
using Tensors = absl::InlinedVector<TensorData, 2>;
using Inputs = absl::InlinedVector<InputData, 2>;

// Joins the messages' rows. They must be valid for the model, fit the slot together, and differ in
// no dimension but the first, nor in which inputs they leave out.
void WriteBatch(const Slot& slot, std::size_t model, std::span<const Inputs* const> messages);

// The worker's error, or views of its outputs, checked against `declared` and the slot's bounds.
absl::StatusOr<Tensors> ReadOutputs(const Slot& slot, std::span<const TensorSpec> declared,
                                    bool any_shapes = false);

// The worker's text, made safe to show.
std::string ReadError(const Slot& slot);

// Some rows of each tensor, all of which must have them. No input may be of BYTES.
Tensors SliceRows(const Tensors& batch, std::int64_t first, std::int64_t count);
Inputs SliceRows(const Inputs& batch, std::int64_t first, std::int64_t count);

std::uint64_t TotalBytes(const Inputs& inputs);

}  // namespace laneway

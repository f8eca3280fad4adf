#include "gpu/worker/batch_plan.h"

#include <algorithm>
#include <cstring>

#include "core/status.h"
#include "core/text.h"
#include "core/units.h"

namespace laneway {
namespace {

// Gives each place its offset.
absl::Status Arrange(Places& places, std::string_view kind, std::uint64_t slot_bytes) {
  std::uint64_t end = 0;
  std::uint64_t room = slot_bytes;
  for (TensorPlace& place : places) {
    if (place.bytes > room) {
      return absl::ResourceExhaustedError(
          Cat("the ", kind, " would be larger than max_message, ", FormatBytes(slot_bytes)));
    }
    room -= place.bytes;
    place.offset = AlignUp(end);
    end = place.offset + place.bytes;
  }
  return absl::OkStatus();
}

// What an output is taken to be unless the handler says otherwise.
TensorPlace DefaultOutput(const TensorSpec& spec, const TensorPlace& first_input) {
  TensorPlace place{.bytes = first_input.bytes};
  place.SetShape(spec.shape);
  for (std::size_t axis = 0; axis < std::min(place.rank, first_input.rank); ++axis) {
    if (place.dims.at(axis) == kAnySize) place.dims.at(axis) = first_input.dims.at(axis);
  }
  return place;
}

// The bytes of one index along the first axis.
std::uint64_t Stride(ShapeView shape, std::uint64_t bytes) {
  return bytes / static_cast<std::uint64_t>(shape[0]);
}

// One tensor, or one of its rows, as it lies in memory.
struct Block {
  [[nodiscard]] Block Row(std::int64_t row) const {
    const std::uint64_t stride = Stride(shape, bytes);
    return {data + (static_cast<std::uint64_t>(row) * stride), shape.subspan(1), stride};
  }
  [[nodiscard]] bool SameRowsAs(const Block& other) const {
    return shape.empty() || std::ranges::equal(shape.subspan(1), other.shape.subspan(1));
  }

  std::byte* data;
  ShapeView shape;
  std::uint64_t bytes;
};

// Last row first, since `to` lies at or after `from`.
void PadBlock(const Block& from, const Block& to) {  // NOLINT(misc-no-recursion): once an axis.
  std::uint64_t filled = from.bytes;
  if (from.bytes == 0 || from.SameRowsAs(to)) {
    if (to.data != from.data) std::memmove(to.data, from.data, from.bytes);
  } else {
    for (std::int64_t row = from.shape[0]; row-- > 0;) PadBlock(from.Row(row), to.Row(row));
    filled = static_cast<std::uint64_t>(from.shape[0]) * Stride(to.shape, to.bytes);
  }
  std::memset(to.data + filled, 0, to.bytes - filled);
}

void CropBlock(const Block& from, const Block& to) {  // NOLINT(misc-no-recursion): once an axis.
  if (to.bytes == 0 || from.SameRowsAs(to)) {
    if (to.data != from.data) std::memmove(to.data, from.data, to.bytes);
    return;
  }
  for (std::int64_t row = 0; row < to.shape[0]; ++row) CropBlock(from.Row(row), to.Row(row));
}

Block BlockAt(std::byte* area, const TensorPlace& place) {
  return {area + place.offset, place.shape(), place.bytes};
}

}  // namespace

absl::StatusOr<BatchPlan> PlanBatch(const ModelInstance& instance, Places inputs,
                                    std::uint64_t slot_bytes) {
  const std::vector<TensorSpec>& specs = instance.model().declared().outputs;
  BatchPlan plan{.inputs = std::move(inputs)};
  for (const TensorSpec& spec : specs) plan.outputs.push_back(DefaultOutput(spec, plan.inputs[0]));
  const BatchView view(instance.model(), plan, {});
  LANEWAY_RETURN_IF_ERROR(instance.Bounds(view.get()));
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const LanewayExtent& bound = view.get().outputs[i].extent;
    if (std::cmp_not_equal(bound.shape.rank, specs[i].shape.size()) ||
        !ShapeMatches(specs[i].shape, ViewOf(bound.shape))) {
      return absl::InternalError(Cat("the handler's bounds must give output ", Quote(specs[i].name),
                                     " a shape that matches ", FormatShape(specs[i].shape)));
    }
    plan.outputs[i].SetShape(ViewOf(bound.shape));
    plan.outputs[i].bytes = specs[i].type == DataType::kBytes
                                ? bound.bytes
                                : ByteSize(specs[i].type, ViewOf(bound.shape)).value_or(UINT64_MAX);
  }
  LANEWAY_RETURN_IF_ERROR(Arrange(plan.outputs, "outputs", slot_bytes));
  return plan;
}

absl::StatusOr<Places> SampleInputs(const Model& model, std::int64_t rows, std::int64_t length,
                                    std::uint64_t slot_bytes) {
  Places places;
  for (const TensorSpec& spec : model.declared().inputs) {
    Shape shape = spec.shape;
    if (!shape.empty() && shape[0] == kAnySize) shape[0] = rows;
    std::ranges::replace(shape, kAnySize, length);
    TensorPlace& place = places.emplace_back();
    place.SetShape(shape);
    // An empty BYTES element is its length alone.
    const DataType sized = spec.type == DataType::kBytes ? DataType::kUint32 : spec.type;
    place.bytes = ByteSize(sized, shape).value_or(UINT64_MAX);
  }
  LANEWAY_RETURN_IF_ERROR(Arrange(places, "inputs", slot_bytes));
  return places;
}

bool FitsWithin(std::span<const TensorPlace> inner, std::span<const TensorPlace> outer) {
  return std::ranges::equal(inner, outer, [](const TensorPlace& a, const TensorPlace& b) {
    return std::ranges::equal(a.shape(), b.shape(), std::less_equal());
  });
}

void PadTensors(std::byte* area, const Places& from, const Places& to) {
  for (std::size_t i = from.size(); i-- > 0;)
    PadBlock(BlockAt(area, from[i]), BlockAt(area, to[i]));
}

void CropTensor(std::byte* area, TensorPlace& place, ShapeView shape) {
  if (std::ranges::equal(place.shape(), shape)) return;
  const TensorPlace whole = place;
  const std::uint64_t count = ElementCount(shape).value_or(0);
  place.SetShape(shape);
  place.bytes = count == 0 ? 0 : whole.bytes / ElementCount(whole.shape()).value_or(1) * count;
  CropBlock(BlockAt(area, whole), BlockAt(area, place));
}

BatchView::BatchView(const Model& model, const BatchPlan& plan, const Memory& memory) {
  const auto add = [this](const TensorSpec& spec, const TensorPlace& place, std::byte* area) {
    tensors_.push_back({.type = static_cast<LanewayType>(spec.type),
                        .extent = {HandlerShape(place.shape()), place.bytes},
                        .data = area != nullptr ? area + place.offset : nullptr});
  };
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    add(model.declared().inputs[i], plan.inputs[i], memory.inputs);
  }
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    add(model.declared().outputs[i], plan.outputs[i], memory.outputs);
    if (memory.feedback != nullptr) tensors_.back().actual = &memory.feedback->actual.at(i);
  }
  batch_ = {sizeof batch_,       tensors_.data(),
            plan.inputs.size(),  &tensors_[plan.inputs.size()],
            plan.outputs.size(), memory.feedback != nullptr ? &memory.feedback->refused : nullptr};
}

}  // namespace laneway

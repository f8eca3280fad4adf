#include "core/ipc/batch.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/base/text.h"

namespace laneway {
namespace {

template <typename List>
List CutRows(List part, std::int64_t first, std::int64_t count, auto cut) {
  for (auto& tensor : part) {
    const auto rows = static_cast<std::size_t>(tensor.shape[0]);
    const std::size_t row_bytes = rows == 0 ? 0 : tensor.data.size() / rows;
    tensor.data = cut(tensor.data, static_cast<std::size_t>(first) * row_bytes,
                      static_cast<std::size_t>(count) * row_bytes);
    tensor.shape[0] = count;
  }
  return part;
}

// What follows the first `count` elements of a packed BYTES tensor.
std::string_view SkipElements(std::string_view data, std::uint64_t count) {
  for (std::uint32_t length = 0; count > 0 && data.size() >= sizeof length; --count) {
    std::memcpy(&length, data.data(), sizeof length);
    data.remove_prefix(std::min(sizeof length + length, data.size()));
  }
  return data;
}

// After ShedPages, a write maps one page, and the faults take twice as long as the copy. A read
// maps all that are near it, and writably. The start of an area is never shed.
void MapAhead(std::span<const std::byte> area) {
  constexpr std::size_t kMappedByARead = std::size_t{64} << 10U;
  const volatile std::byte* bytes = area.data();
  for (std::size_t at = kMappedByARead; at < area.size(); at += kMappedByARead) (void)bytes[at];
}

}  // namespace

void WriteBatch(const Slot& slot, std::size_t model, std::span<const Inputs* const> messages) {
  slot.request.model = static_cast<std::uint32_t>(model);
  slot.request.messages = static_cast<std::uint32_t>(messages.size());
  std::uint64_t bytes = 0;
  for (const Inputs* message : messages) bytes += TotalBytes(*message);
  MapAhead(slot.inputs.first(bytes));
  const Inputs& first = *messages.front();
  std::uint64_t end = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    TensorPlace& place = slot.request.inputs.at(i);
    place.SetShape(first[i].shape);
    place.absent = first[i].absent ? 1 : 0;
    place.offset = end = AlignUp(end);
    for (const Inputs* message : messages) {
      for (const absl::string_view piece : (*message)[i].data.Chunks()) {
        std::memcpy(&slot.inputs[end], piece.data(), piece.size());
        end += piece.size();
      }
    }
    for (const Inputs* message : messages.subspan(1)) place.dims[0] += (*message)[i].shape[0];
    place.bytes = end - place.offset;
  }
}

std::string ReadError(const Slot& slot) {
  const auto& error = slot.result.error;
  return OneLine({error.data(), strnlen(error.data(), error.size())});
}

absl::StatusOr<Tensors> ReadOutputs(const Slot& slot, std::span<const TensorSpec> declared,
                                    bool any_shapes) {
  if (const absl::StatusCode code = slot.result.code; code != absl::StatusCode::kOk) {
    const bool expected =
        code == absl::StatusCode::kInvalidArgument || code == absl::StatusCode::kResourceExhausted;
    const std::string cause = ReadError(slot);
    return absl::Status(expected ? code : absl::StatusCode::kInternal,
                        cause.empty() ? "the batch failed, and the worker gave no cause" : cause);
  }
  Tensors outputs;
  for (const TensorSpec& spec : declared) {
    const TensorPlace place = slot.result.outputs.at(outputs.size());  // A copy cannot change.
    const auto broken = [&](std::string_view cause) {
      return absl::InternalError(
          Cat("the handler's output ", Quote(spec.name), " is wrong: ", cause));
    };
    if (place.absent != 0) {
      outputs.push_back({.shape = {place.dims[0]}, .absent = true});
      continue;
    }
    if (place.rank > kMaxRank || place.offset > slot.outputs.size() ||
        place.bytes > slot.outputs.size() - place.offset) {
      return broken("it lies outside its buffer");
    }
    const ShapeView shape = place.shape();
    if (!any_shapes && !ShapeMatches(spec.shape, shape)) {
      return broken(Cat("its shape is ", FormatShape(shape), ", not ", FormatShape(spec.shape)));
    }
    const std::string_view data(reinterpret_cast<const char*>(slot.outputs.data()) + place.offset,
                                place.bytes);
    if (const absl::Status sized = CheckTensorData(spec.type, shape, data); !sized.ok()) {
      return broken(std::string(sized.message()));
    }
    outputs.push_back(
        {Shape(shape.begin(), shape.end()), data, /*absent=*/false, spec.type == DataType::kBytes});
  }
  return outputs;
}

Tensors SliceRows(const Tensors& batch, std::int64_t first, std::int64_t count) {
  Tensors part = CutRows(batch, first, count, [](std::string_view data, auto at, auto size) {
    return data.substr(at, size);
  });
  for (std::size_t i = 0; i < part.size(); ++i) {
    if (!part[i].of_bytes) continue;
    const std::uint64_t in_row = ElementCount(ShapeView(part[i].shape).subspan(1)).value_or(0);
    const std::string_view rest = SkipElements(batch[i].data, first * in_row);
    part[i].data = rest.substr(0, rest.size() - SkipElements(rest, count * in_row).size());
  }
  return part;
}

Inputs SliceRows(const Inputs& batch, std::int64_t first, std::int64_t count) {
  return CutRows(batch, first, count, std::mem_fn(&absl::Cord::Subcord));
}

std::uint64_t TotalBytes(const Inputs& inputs) {
  std::uint64_t bytes = 0;
  for (const InputData& input : inputs) bytes += input.data.size();
  return bytes;
}

}  // namespace laneway

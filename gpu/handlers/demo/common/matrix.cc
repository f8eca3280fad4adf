#include "gpu/handlers/demo/common/matrix.h"

#include <algorithm>
#include <cstring>

#include "core/tensor/short_floats.h"

namespace laneway {
namespace {

template <typename Stored, typename ToFloat>
void Decode(const char* bytes, std::span<float> out, ToFloat to_float) {
  for (float& value : out) {
    Stored stored;
    std::memcpy(&stored, bytes, sizeof stored);
    bytes += sizeof stored;
    value = to_float(stored);
  }
}

}  // namespace

void Matrix::Read(std::int64_t first, std::span<float> out) const {
  if (seeded) {
    const SeededValues values = *seeded;
    for (float& value : out) value = values[first++];
    return;
  }
  if (data.empty()) {
    std::ranges::fill(out, 0.0F);
    return;
  }
  const char* bytes = data.data() + (first * ElementSize(type));
  if (type == DataType::kFp16) {
    Decode<std::uint16_t>(bytes, out, FromHalf);
  } else if (type == DataType::kBf16) {
    Decode<std::uint16_t>(bytes, out, FromBf16);
  } else if (type == DataType::kFp64) {
    Decode<double>(bytes, out, [](double value) { return static_cast<float>(value); });
  } else {
    std::memcpy(out.data(), bytes, out.size_bytes());
  }
}

std::vector<float> Matrix::ReadAll() const {
  std::vector<float> values(count());
  Read(0, values);
  return values;
}

}  // namespace laneway

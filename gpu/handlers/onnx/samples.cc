#include "gpu/handlers/onnx/samples.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/tensor/short_floats.h"
#include "core/tensor/tensor.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::uint64_t kMaxSampleElements = std::uint64_t{1} << 26U;

template <auto kTo, auto kFrom>
struct ShortFloat {
  explicit ShortFloat(double number) : bits(kTo(static_cast<float>(number))) {}
  explicit operator double() const { return kFrom(bits); }

  std::uint16_t bits;
};

using Half = ShortFloat<ToHalf, FromHalf>;
using BrainFloat = ShortFloat<ToBf16, FromBf16>;

// Calls `visit` with the tensor's elements, as a pointer of their type. Text has none.
void VisitElements(LanewayType type, OrtValue* tensor, const auto& visit) {
  void* data = DataOf(tensor);
  switch (type) {
    case LANEWAY_BOOL:
      return visit(static_cast<bool*>(data));
    case LANEWAY_UINT8:
      return visit(static_cast<std::uint8_t*>(data));
    case LANEWAY_UINT16:
      return visit(static_cast<std::uint16_t*>(data));
    case LANEWAY_UINT32:
      return visit(static_cast<std::uint32_t*>(data));
    case LANEWAY_UINT64:
      return visit(static_cast<std::uint64_t*>(data));
    case LANEWAY_INT8:
      return visit(static_cast<std::int8_t*>(data));
    case LANEWAY_INT16:
      return visit(static_cast<std::int16_t*>(data));
    case LANEWAY_INT32:
      return visit(static_cast<std::int32_t*>(data));
    case LANEWAY_INT64:
      return visit(static_cast<std::int64_t*>(data));
    case LANEWAY_FP16:
      return visit(static_cast<Half*>(data));
    case LANEWAY_BF16:
      return visit(static_cast<BrainFloat*>(data));
    case LANEWAY_FP32:
      return visit(static_cast<float*>(data));
    case LANEWAY_FP64:
      return visit(static_cast<double*>(data));
    case LANEWAY_BYTES:
      return;
  }
}

std::size_t CountOf(ShapeView shape) { return ElementCount(shape).value_or(UINT64_MAX); }

Value ValueOf(const Sample& sample, LanewayType type) {
  if (type == LANEWAY_BYTES) {
    std::string packed;
    for (std::size_t i = 0; i < sample.values.size(); ++i) AppendBytesElement("1", packed);
    return UnpackText(packed, sample.shape);
  }
  Value tensor = Make<OrtValue>(Api().CreateTensorAsOrtValue, HostAllocator(), sample.shape.data(),
                                sample.shape.size(), OnnxType(type));
  VisitElements(type, tensor.get(), [&]<typename T>(T* element) {
    for (const double value : sample.values) *element++ = static_cast<T>(value);
  });
  return tensor;
}

Sample SampleOf(OrtValue* tensor, LanewayType type) {
  if (tensor == nullptr) return {.absent = true};
  Sample sample{.shape = DimsOf(tensor)};
  sample.values.resize(CountOf(sample.shape));
  VisitElements(type, tensor, [&](const auto* element) {
    for (double& value : sample.values) value = static_cast<double>(*element++);
  });
  return sample;
}

// NOLINTNEXTLINE(misc-no-recursion): once an axis.
void CopyCorner(const double* from, ShapeView from_shape, double* to, ShapeView to_shape) {
  if (from_shape.empty()) {
    *to = *from;
    return;
  }
  const std::size_t from_step = CountOf(from_shape.subspan(1));
  const std::size_t to_step = CountOf(to_shape.subspan(1));
  for (std::int64_t i = 0; i < std::min(from_shape[0], to_shape[0]); ++i) {
    CopyCorner(from + (i * from_step), from_shape.subspan(1), to + (i * to_step),
               to_shape.subspan(1));
  }
}

}  // namespace

bool IsReal(LanewayType type) {
  return type == LANEWAY_FP16 || type == LANEWAY_BF16 || type == LANEWAY_FP32 ||
         type == LANEWAY_FP64;
}

Sample Sample::Resized(const Dims& to) const {
  if (absent) return *this;
  Sample resized{to, std::vector<double>(CountOf(to))};
  CopyCorner(values.data(), shape, resized.values.data(), to);
  return resized;
}

Sample Sample::Row(std::int64_t row) const {
  if (absent) return *this;
  const std::int64_t size = std::ssize(values) / shape[0];
  Sample one{shape, {values.begin() + (row * size), values.begin() + ((row + 1) * size)}};
  one.shape[0] = 1;
  return one;
}

Shapes Sampler::ShapesAt(std::int64_t rows, std::int64_t length) const {
  Shapes shapes;
  for (const Port& port : ports_.inputs) {
    Dims& shape = shapes.emplace_back(port.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (port.Varies(axis)) shape[axis] = axis == 0 ? rows : length;
    }
  }
  SizeValues values;
  for (const auto& [input, axis, formula] : ports_.named_sizes) {
    for (const std::string& name : formula.Names()) values.emplace(name, shapes[input][axis]);
  }
  for (const auto& [input, axis, formula] : ports_.named_sizes) {
    shapes[input][axis] = std::max<std::int64_t>(formula.Evaluate(values).value_or(1), 0);
  }
  return shapes;
}

// A model that uses values as indices or sizes gets only small ones.
double Sampler::MakeReal(Values values) {
  double value = std::uniform_real_distribution(values == Values::kMixed ? -1 : 0.25, 1.0)(random_);
  if (values == Values::kNegative || values == Values::kHugeNegative) value = -value;
  if (values == Values::kTiny) return value / kExtremeScale;
  if (network_.facts().indexes_by_value) return value;
  if (values == Values::kModerate) return value * kModerateScale;
  if (values == Values::kHuge || values == Values::kHugeNegative) return value * kExtremeScale;
  return values == Values::kNan && value > 0.8 ? kNan : value;
}

// Ordinary integers are 0 or 1, which suit a mask and any table.
double Sampler::MakeInteger(LanewayType type, Values values) {
  const double unit = std::uniform_real_distribution()(random_);
  if (type != LANEWAY_BOOL && !network_.facts().indexes_by_value) {
    const bool is_signed = type >= LANEWAY_INT8;
    const int bits = static_cast<int>(8 * ElementSize(static_cast<DataType>(type)));
    const double huge = std::floor(std::ldexp(unit, is_signed ? bits - 1 : bits));
    if (values == Values::kModerate) return std::floor(unit * kModerateScale);
    if (values == Values::kHuge) return huge;
    if (values == Values::kHugeNegative) return is_signed ? -huge : huge;
  }
  return values == Values::kMixed || values == Values::kTiny ? std::round(unit) : 1;
}

Samples Sampler::Make(const Shapes& shapes, Values values) {
  Samples samples;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Dims& shape = shapes[i];
    const LanewayType type = ports_.inputs[i].type;
    if (CountOf(shape) > kMaxSampleElements) Refuse(FormatShape(shape), " is too large to try");
    std::vector<double> elements(CountOf(shape));
    const std::size_t row = shape.size() > 1 ? CountOf(ShapeView(shape).subspan(1)) : 0;
    for (std::size_t at = 0; at < elements.size(); ++at) {
      elements[at] = IsReal(type) ? MakeReal(values) : MakeInteger(type, values);
      if (row == 0 || at % row != 0) continue;
      // A row that a mask hides wholly has no meaningful result.
      if (!IsReal(type) && elements[at] == 0) elements[at] = 1;
      if (IsReal(type) && values == Values::kNan && !network_.facts().indexes_by_value) {
        elements[at] = kNan;
      }
    }
    samples.push_back({shape, std::move(elements)});
  }
  return samples;
}

Samples Sampler::Run(const Samples& inputs) const {
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = ports_.inputs[i];
    if (port.name_in_file.empty()) continue;
    feeds.push_back({port.name_in_file.c_str(), ValueOf(inputs[i], port.type)});
  }
  Samples outputs;
  for (const Value& result : session_.Run(feeds, ports_.Fetches(HostMemory()), /*waits=*/true)) {
    outputs.push_back(SampleOf(result.get(), ports_.outputs[outputs.size()].type));
  }
  return outputs;
}

std::optional<Samples> Sampler::Attempt(const Samples& inputs) const {
  try {
    return Run(inputs);
  } catch (const HandlerError&) {
    return std::nullopt;
  }
}

}  // namespace laneway::onnx

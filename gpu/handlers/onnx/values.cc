#include "gpu/handlers/onnx/values.h"

#include <algorithm>
#include <array>

#include "core/tensor/tensor.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

// In the order of LanewayType, which begins at 1.
constexpr std::array kOnnxTypes = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,   ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,  ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
};
static_assert(kOnnxTypes.size() == LANEWAY_BF16);

}  // namespace

ONNXTensorElementDataType OnnxType(LanewayType type) { return kOnnxTypes.at(type - 1); }

std::optional<LanewayType> ProtocolType(ONNXTensorElementDataType type) {
  const auto* found = std::ranges::find(kOnnxTypes, type);
  if (found == kOnnxTypes.end()) return std::nullopt;
  return static_cast<LanewayType>(found - kOnnxTypes.begin() + 1);
}

Dims DimsOf(const LanewayShape& shape) {
  return {shape.dims, shape.dims + std::max<std::int64_t>(shape.rank, 0)};
}

Dims DimsOf(const OrtTensorTypeAndShapeInfo* tensor) {
  Dims dims(Get<std::size_t>(Api().GetDimensionsCount, tensor));
  Check(Api().GetDimensions(tensor, dims.data(), dims.size()));
  return dims;
}

Dims DimsOf(const OrtValue* tensor) {
  return DimsOf(Make<OrtTensorTypeAndShapeInfo>(Api().GetTensorTypeAndShape, tensor).get());
}

LanewayShape ShapeOf(const Dims& dims) {
  if (dims.size() > LANEWAY_MAX_RANK) Refuse("a tensor has at most ", kMaxRank, " dimensions");
  LanewayShape shape{.rank = std::ssize(dims)};
  std::ranges::copy(dims, shape.dims);
  return shape;
}

Value View(const OrtMemoryInfo* memory, void* data, std::size_t bytes, const Dims& dims,
           ONNXTensorElementDataType type) {
  return Make<OrtValue>(Api().CreateTensorWithDataAsOrtValue, memory, data, bytes, dims.data(),
                        dims.size(), type);
}

void* DataOf(OrtValue* tensor) { return Get<void*>(Api().GetTensorMutableData, tensor); }

std::size_t BytesOf(const OrtValue* tensor) {
  return Get<std::size_t>(Api().GetTensorSizeInBytes, tensor);
}

ONNXTensorElementDataType TypeOf(const OrtValue* tensor) {
  const auto info = Make<OrtTensorTypeAndShapeInfo>(Api().GetTensorTypeAndShape, tensor);
  return Get<ONNXTensorElementDataType>(Api().GetTensorElementType, info.get());
}

Value UnpackText(std::string_view packed, const Dims& dims) {
  const auto elements = SplitBytesElements(packed);
  if (!elements.ok()) Refuse(elements.status().message());
  Value tensor = Make<OrtValue>(Api().CreateTensorAsOrtValue, HostAllocator(), dims.data(),
                                dims.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (std::size_t i = 0; i < elements->size(); ++i) {
    const std::string_view element = (*elements)[i];
    std::ranges::copy(element, Get<char*>(Api().GetResizedStringTensorElementBuffer, tensor.get(),
                                          i, element.size()));
  }
  return tensor;
}

std::string PackText(const OrtValue* tensor) {
  std::string packed;
  const std::uint64_t count = ElementCount(DimsOf(tensor)).value_or(0);
  for (std::size_t i = 0; i < count; ++i) {
    std::string element(Get<std::size_t>(Api().GetStringTensorElementLength, tensor, i), '\0');
    Check(Api().GetStringTensorElement(tensor, element.size(), i, element.data()));
    AppendBytesElement(element, packed);
  }
  return packed;
}

}  // namespace laneway::onnx

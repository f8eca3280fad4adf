#include "gpu/handlers/onnx/devices.h"
#include "gpu/handlers/onnx/kernels.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {

std::unique_ptr<OnnxLane> MakeCudaLane(const LanewayLane& /*lane*/, const Network& /*network*/,
                                       const Ports& /*ports*/, const GpuPlan& /*plan*/) {
  Refuse("the onnx handler was built without CUDA");
}

std::shared_ptr<void> CopyToGpu(std::span<const std::byte> /*bytes*/) {
  Refuse("the onnx handler was built without CUDA");
}

void CheckOnGpu(void* /*stream*/, const IndexCheck& /*check*/, std::int32_t* /*refused*/,
                std::int32_t /*refusal*/) {
  Refuse("the onnx handler was built without CUDA");
}

}  // namespace laneway::onnx

#include "gpu/handlers/torch/devices.h"
#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

[[noreturn]] void RefuseCuda() {
  Refuse("the torch handler was built for the cpu device alone. Set `device: cpu`, or run ",
         "`make torch` with a PyTorch that has CUDA, and nvcc on PATH");
}

}  // namespace

std::unique_ptr<TorchLane> MakeCudaLane(const LanewayLane& /*lane*/, c10::Device /*device*/) {
  RefuseCuda();
}
c10::Device OpenCuda(int /*index*/) { RefuseCuda(); }
std::string CudaCapability(c10::Device /*device*/) { RefuseCuda(); }
void FinishCudaLoad() { RefuseCuda(); }

}  // namespace laneway::pytorch

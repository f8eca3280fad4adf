// The cuBLAS load.
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <cmath>

#include "load.h"

namespace {

constexpr int kSide = 8192;
constexpr std::size_t kCells = std::size_t{kSide} * kSide;
constexpr int kProductsPerJob = 16;

void CheckBlas(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(what) + ": " + cublasGetStatusString(status));
}

__global__ void FillWithNoise(__half* cells) {
  const std::size_t index = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  cells[index] = __float2half(Noise(index));
}

class Products final : public Load {
 public:
  Products(cudaStream_t stream, int sm_target)
      : Load(stream),
        factors_(DeviceMemory<__half>(2 * kCells)),
        product_(DeviceMemory<__half>(kCells)) {
    cublasHandle_t blas = nullptr;
    CheckBlas(cublasCreate(&blas), "cublasCreate");
    blas_.reset(blas);
    CheckBlas(cublasSetStream(blas, stream), "cublasSetStream");
    if (sm_target != 0) CheckBlas(cublasSetSmCountTarget(blas, sm_target), "setting the SM target");
    FillWithNoise<<<2 * kCells / 256, 256, 0, stream>>>(factors_.get());
    Check(cudaGetLastError(), "filling the factors");
  }

  void Enqueue() override {
    const float one = 1;
    const float zero = 0;
    for (int i = 0; i < kProductsPerJob; ++i) {
      CheckBlas(cublasGemmEx(blas_.get(), CUBLAS_OP_T, CUBLAS_OP_N, kSide, kSide, kSide, &one,
                             factors_.get(), CUDA_R_16F, kSide, factors_.get() + kCells, CUDA_R_16F,
                             kSide, &zero, product_.get(), CUDA_R_16F, kSide, CUBLAS_COMPUTE_32F,
                             CUBLAS_GEMM_DEFAULT),
                "cublasGemmEx");
    }
  }

  void Verify() override {
    for (std::size_t cell = 0; cell < kCells; cell += (kCells / 16) + 501) {
      const std::size_t left = cell % kSide * kSide;
      const std::size_t right = kCells + (cell / kSide * kSide);
      double expected = 0;
      for (int k = 0; k < kSide; ++k) expected += Noise(left + k) * Noise(right + k);
      const double error = __half2float(Download(product_.get() + cell, stream())) - expected;
      if (std::isnan(error) || std::abs(error) > 0.05) {
        throw std::runtime_error("cuBLAS gave a wrong result");
      }
    }
    Check(cudaMemsetAsync(product_.get(), 0xFF, kCells * sizeof(__half), stream()), "clearing");
    Wait();
  }

 private:
  Owned<__half> factors_;
  Owned<__half> product_;
  std::unique_ptr<cublasContext, cublasStatus_t (*)(cublasHandle_t)> blas_{nullptr, cublasDestroy};
};

}  // namespace

std::unique_ptr<Load> MakeProducts(cudaStream_t stream, int sm_target) {
  return std::make_unique<Products>(stream, sm_target);
}

// Cuts the long matrix products of cuBLAS's classic interface.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <optional>

#include "gpu/launch_gates/blas.h"

namespace laneway::gates {
namespace {

// C++ overloads these two names.
using GemmExType = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);
using BatchedExType = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                     int, const void*, const void*, cudaDataType, int, long long,
                                     const void*, cudaDataType, int, long long, const void*, void*,
                                     cudaDataType, int, long long, int, cublasComputeType_t,
                                     cublasGemmAlgo_t);

// A part of a product, in the types of cuBLAS's arguments.
struct Part {
  int m;
  int n;
  int k;
  int batch;
  void* a;
  void* b;
  void* c;
  cudaDataType c_type;
  int c_leading;
  const void* beta;
};

constexpr float kZero = 0;
constexpr float kOne = 1;

Part PartOf(const Product& whole, const ProductSize& from, const ProductSize& size,
            const void* beta) {
  const auto clipped = [&](std::int64_t ProductSize::* axis) {
    return static_cast<int>(std::min(size.*axis, whole.size.*axis - from.*axis));
  };
  return {clipped(&ProductSize::m),
          clipped(&ProductSize::n),
          clipped(&ProductSize::k),
          clipped(&ProductSize::batch),
          whole.a.At(from.m, from.k, from.batch),
          whole.b.At(from.k, from.n, from.batch),
          whole.c.At(from.m, from.n, from.batch),
          whole.c.type,
          static_cast<int>(whole.c.leading),
          beta};
}

// FP32 memory in which the pieces along k add up, so that a 16-bit result is rounded only once.
template <int kMajor>
class PartialSums {
 public:
  PartialSums(cublasHandle_t handle, const ProductSize& piece) : handle_(handle) {
    LANEWAY_REAL("libcublas", cublasGetStream_v2)(handle, &stream_);
    LANEWAY_CU(cuMemAllocAsync, &memory_, piece.m * piece.n * sizeof(float), stream_);
  }
  PartialSums(const PartialSums&) = delete;
  PartialSums& operator=(const PartialSums&) = delete;
  ~PartialSums() {
    if (memory_ != 0) LANEWAY_CU(cuMemFreeAsync, memory_, stream_);
  }

  // Null if there is no memory for it.
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
  [[nodiscard]] void* data() const { return reinterpret_cast<void*>(memory_); }

  // Rounds the sums into the part's result.
  [[nodiscard]] cublasStatus_t Store(const Part& part) const {
    auto* const create = LANEWAY_REAL("libcublasLt", cublasLtMatrixLayoutInit_internal);
    cublasLtMatrixLayoutOpaque_t sums{};
    cublasLtMatrixLayoutOpaque_t result{};
    cublasLtMatrixTransformDescOpaque_t how{};
    create(&sums, sizeof sums, CUDA_R_32F, part.m, part.n, part.m);
    create(&result, sizeof result, part.c_type, part.m, part.n, part.c_leading);
    LANEWAY_REAL("libcublasLt", cublasLtMatrixTransformDescInit_internal)(&how, sizeof how,
                                                                          CUDA_R_32F);
    return LANEWAY_REAL("libcublasLt", cublasLtMatrixTransform)(
        reinterpret_cast<cublasLtHandle_t>(handle_), &how, &kOne, data(), &sums, &kZero, nullptr,
        nullptr, part.c, &result, stream_);
  }

 private:
  cublasHandle_t handle_;
  cudaStream_t stream_ = nullptr;
  CUdeviceptr memory_ = 0;
};

// `sums_in_fp32` says that `run` takes FP32 scalars, and can give an FP32 result.
template <int kMajor, typename Run>
cublasStatus_t RunInPieces(cublasHandle_t handle, const Product& whole, const void* beta,
                           bool sums_in_fp32, const Run& run) {
  constexpr ProductSize kStart{0, 0, 0, 0};
  if (!whole.IsWorthTiming()) return run(PartOf(whole, kStart, whole.size, beta));
  OperatorScope scope(whole.Key(), whole.Guess());
  const bool narrow = whole.c.type != CUDA_R_32F;
  cublasPointerMode_t scalars = CUBLAS_POINTER_MODE_DEVICE;
  LANEWAY_REAL("libcublas", cublasGetPointerMode_v2)(handle, &scalars);
  const bool cuts_k = sums_in_fp32 && scalars == CUBLAS_POINTER_MODE_HOST && beta != nullptr &&
                      (!narrow || *static_cast<const float*>(beta) == 0);
  ProductSize piece = PieceOf(whole.size, scope.pieces(), SmsToFill(), {.k = cuts_k});
  std::optional<PartialSums<kMajor>> sums;
  if (piece.k < whole.size.k && narrow && sums.emplace(handle, piece).data() == nullptr) {
    sums.reset();
    piece.k = whole.size.k;
  }
  if (piece != whole.size) scope.MarkCut();

  const auto run_along_k = [&](ProductSize from) {
    const Part result = PartOf(whole, from, piece, beta);
    for (; from.k < whole.size.k; from.k += piece.k) {
      Part part = PartOf(whole, from, piece, from.k == 0 ? beta : &kOne);
      if (sums) {
        part.c = sums->data();
        part.c_type = CUDA_R_32F;
        part.c_leading = part.m;
      }
      if (const cublasStatus_t status = run(part); status != CUBLAS_STATUS_SUCCESS) return status;
    }
    return sums ? sums->Store(result) : CUBLAS_STATUS_SUCCESS;
  };
  for (std::int64_t batch = 0; batch < whole.size.batch; batch += piece.batch) {
    for (std::int64_t n = 0; n < whole.size.n; n += piece.n) {
      for (std::int64_t m = 0; m < whole.size.m; m += piece.m) {
        const cublasStatus_t status = run_along_k({m, n, 0, batch});
        if (status != CUBLAS_STATUS_SUCCESS) return status;
      }
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

template <int kMajor>
cublasStatus_t GemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                      const void* alpha, const void* beta, const Product& whole,
                      cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return RunInPieces<kMajor>(handle, whole, beta, compute == CUBLAS_COMPUTE_32F, [&](Part part) {
    return LANEWAY_REAL_TYPED(GemmExType, "libcublas", cublasGemmEx)(
        handle, op_a, op_b, part.m, part.n, part.k, alpha, part.a, whole.a.type,
        static_cast<int>(whole.a.leading), part.b, whole.b.type, static_cast<int>(whole.b.leading),
        part.beta, part.c, part.c_type, part.c_leading, compute, algorithm);
  });
}

template <int kMajor>
cublasStatus_t SgemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                       const float* alpha, const float* beta, const Product& whole) {
  return RunInPieces<kMajor>(handle, whole, beta, true, [&](Part part) {
    return LANEWAY_REAL("libcublas", cublasSgemmEx)(
        handle, op_a, op_b, part.m, part.n, part.k, alpha, part.a, whole.a.type,
        static_cast<int>(whole.a.leading), part.b, whole.b.type, static_cast<int>(whole.b.leading),
        static_cast<const float*>(part.beta), part.c, part.c_type, part.c_leading);
  });
}

template <int kMajor, typename Real>
cublasStatus_t Gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                    const Real* alpha, const Real* beta, const Product& whole) {
  constexpr bool kSingle = std::is_same_v<Real, float>;
  const auto real = std::get<kSingle ? 0 : 1>(std::pair(LANEWAY_REAL("libcublas", cublasSgemm_v2),
                                                        LANEWAY_REAL("libcublas", cublasDgemm_v2)));
  return RunInPieces<kMajor>(handle, whole, beta, kSingle, [&](Part part) {
    return real(handle, op_a, op_b, part.m, part.n, part.k, alpha, static_cast<Real*>(part.a),
                static_cast<int>(whole.a.leading), static_cast<Real*>(part.b),
                static_cast<int>(whole.b.leading), static_cast<const Real*>(part.beta),
                static_cast<Real*>(part.c), part.c_leading);
  });
}

template <int kMajor>
cublasStatus_t BatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                         const void* alpha, const void* beta, const Product& whole,
                         cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return RunInPieces<kMajor>(handle, whole, beta, false, [&](Part part) {
    return LANEWAY_REAL_TYPED(BatchedExType, "libcublas", cublasGemmStridedBatchedEx)(
        handle, op_a, op_b, part.m, part.n, part.k, alpha, part.a, whole.a.type,
        static_cast<int>(whole.a.leading), whole.a.stride, part.b, whole.b.type,
        static_cast<int>(whole.b.leading), whole.b.stride, beta, part.c, part.c_type,
        part.c_leading, whole.c.stride, part.batch, compute, algorithm);
  });
}

template <int kMajor>
cublasStatus_t Batched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                       const float* alpha, const float* beta, const Product& whole) {
  return RunInPieces<kMajor>(handle, whole, beta, false, [&](Part part) {
    return LANEWAY_REAL("libcublas", cublasSgemmStridedBatched)(
        handle, op_a, op_b, part.m, part.n, part.k, alpha, static_cast<float*>(part.a),
        static_cast<int>(whole.a.leading), whole.a.stride, static_cast<float*>(part.b),
        static_cast<int>(whole.b.leading), whole.b.stride, beta, static_cast<float*>(part.c),
        part.c_leading, whole.c.stride, part.batch);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming,misc-use-internal-linkage)
#define LANEWAY_HEAD(Scalar)                                                                  \
  cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, \
      const Scalar *alpha
#define LANEWAY_CALL(a_type, b_type, c_type, batch, a_stride, b_stride, c_stride) \
  handle, op_a, op_b, alpha, beta, Product {                                      \
    {m, n, k, batch}, {a, a_type, lda, op_a != CUBLAS_OP_N, a_stride},            \
        {b, b_type, ldb, op_b != CUBLAS_OP_N, b_stride}, {                        \
      c, c_type, ldc, false, c_stride                                             \
    }                                                                             \
  }

LANEWAY_REPLACE("libcublas", cublasGemmEx, GemmEx,
                (LANEWAY_HEAD(void), const void* a, cudaDataType a_type, int lda, const void* b,
                 cudaDataType b_type, int ldb, const void* beta, void* c, cudaDataType c_type,
                 int ldc, cublasComputeType_t compute, cublasGemmAlgo_t algorithm),
                (LANEWAY_CALL(a_type, b_type, c_type, 1, 0, 0, 0), compute, algorithm))
LANEWAY_REPLACE("libcublas", cublasSgemmEx, SgemmEx,
                (LANEWAY_HEAD(float), const void* a, cudaDataType a_type, int lda, const void* b,
                 cudaDataType b_type, int ldb, const float* beta, void* c, cudaDataType c_type,
                 int ldc),
                (LANEWAY_CALL(a_type, b_type, c_type, 1, 0, 0, 0)))
LANEWAY_REPLACE("libcublas", cublasSgemm_v2, Gemm,
                (LANEWAY_HEAD(float), const float* a, int lda, const float* b, int ldb,
                 const float* beta, float* c, int ldc),
                (LANEWAY_CALL(CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, 1, 0, 0, 0)))
LANEWAY_REPLACE("libcublas", cublasDgemm_v2, Gemm,
                (LANEWAY_HEAD(double), const double* a, int lda, const double* b, int ldb,
                 const double* beta, double* c, int ldc),
                (LANEWAY_CALL(CUDA_R_64F, CUDA_R_64F, CUDA_R_64F, 1, 0, 0, 0)))
LANEWAY_REPLACE("libcublas", cublasGemmStridedBatchedEx, BatchedEx,
                (LANEWAY_HEAD(void), const void* a, cudaDataType a_type, int lda,
                 long long a_stride, const void* b, cudaDataType b_type, int ldb,
                 long long b_stride, const void* beta, void* c, cudaDataType c_type, int ldc,
                 long long c_stride, int batch, cublasComputeType_t compute,
                 cublasGemmAlgo_t algorithm),
                (LANEWAY_CALL(a_type, b_type, c_type, batch, a_stride, b_stride, c_stride), compute,
                 algorithm))
LANEWAY_REPLACE(
    "libcublas", cublasSgemmStridedBatched, Batched,
    (LANEWAY_HEAD(float), const float* a, int lda, long long a_stride, const float* b, int ldb,
     long long b_stride, const float* beta, float* c, int ldc, long long c_stride, int batch),
    (LANEWAY_CALL(CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, batch, a_stride, b_stride, c_stride)))
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming,misc-use-internal-linkage)

}  // namespace laneway::gates

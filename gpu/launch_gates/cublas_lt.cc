// Cuts cuBLASLt's long matrix products, which is where PyTorch sends a layer that has a bias.
#include <cublasLt.h>

#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "gpu/launch_gates/blas.h"

#define LANEWAY_LT(name) LANEWAY_REAL("libcublasLt", name)

namespace laneway::gates {
namespace {

// The arguments of cublasLtMatmul: d = alpha a b + beta c.
struct LtCall {
  cublasLtHandle_t handle;
  cublasLtMatmulDesc_t how;
  const void* alpha;
  const void* beta;
  std::array<const void*, 3> inputs;
  void* d;
  std::array<cublasLtMatrixLayout_t, 4> layouts;
  const cublasLtMatmulAlgo_t* algorithm;
  void* workspace;
  std::size_t workspace_bytes;
  cudaStream_t stream;
  const void* caller;
};

struct Layout {
  cudaDataType type{};
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::int64_t leading = 0;
};

template <int kMajor>
cublasStatus_t CallReal(const LtCall& call) {
  return LANEWAY_LT(cublasLtMatmul)(
      call.handle, call.how, call.alpha, call.inputs[0], call.layouts[0], call.inputs[1],
      call.layouts[1], call.beta, call.inputs[2], call.layouts[2], call.d, call.layouts[3],
      call.algorithm, call.workspace, call.workspace_bytes, call.stream);
}

// Nothing unless it is a single matrix, by columns.
template <int kMajor>
std::optional<Layout> Read(cublasLtMatrixLayout_t described) {
  const auto get = [&](cublasLtMatrixLayoutAttribute_t attribute, auto& value) {
    std::size_t written = 0;
    return LANEWAY_LT(cublasLtMatrixLayoutGetAttribute)(described, attribute, &value, sizeof value,
                                                        &written) == CUBLAS_STATUS_SUCCESS;
  };
  Layout layout;
  std::int32_t order = 0;
  std::int32_t batch = 0;
  const bool read = described != nullptr && get(CUBLASLT_MATRIX_LAYOUT_TYPE, layout.type) &&
                    get(CUBLASLT_MATRIX_LAYOUT_ROWS, layout.rows) &&
                    get(CUBLASLT_MATRIX_LAYOUT_COLS, layout.columns) &&
                    get(CUBLASLT_MATRIX_LAYOUT_LD, layout.leading) &&
                    get(CUBLASLT_MATRIX_LAYOUT_ORDER, order) &&
                    get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
  if (!read || order != CUBLASLT_ORDER_COL || batch != 1) return std::nullopt;
  // With CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, which older releases lack, the data may be addresses.
  std::int32_t by_address = 0;
  if (get(static_cast<cublasLtMatrixLayoutAttribute_t>(8), by_address) && by_address != 0)
    return std::nullopt;
  return layout;
}

// A product whose columns are independent, with c as its fourth matrix.
struct LtProduct {
  Product product;
  Matrix addend;
};

template <int kMajor>
std::optional<LtProduct> Describe(const LtCall& call) {
  const auto get = [&](cublasLtMatmulDescAttributes_t attribute) {
    std::int32_t value = -1;
    std::size_t written = 0;
    LANEWAY_LT(cublasLtMatmulDescGetAttribute)(call.how, attribute, &value, sizeof value, &written);
    return value;
  };
  // The other epilogues write a second result, or sum over the columns.
  constexpr auto kEpilogues = std::to_array<std::int32_t>(
      {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU,
       CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS});
  const auto a = Read<kMajor>(call.layouts[0]);
  const auto b = Read<kMajor>(call.layouts[1]);
  const auto c = Read<kMajor>(call.layouts[2]);
  const auto d = Read<kMajor>(call.layouts[3]);
  if (!a || !b || !c || !d || call.how == nullptr ||
      std::ranges::count(kEpilogues, get(CUBLASLT_MATMUL_DESC_EPILOGUE)) == 0 ||
      get(CUBLASLT_MATMUL_DESC_FILL_MODE) != CUBLAS_FILL_MODE_FULL ||
      get(CUBLASLT_MATMUL_DESC_TRANSC) != CUBLAS_OP_N || ElementBytes(c->type) == 0) {
    return std::nullopt;
  }
  const bool a_transposed = get(CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N;
  const bool b_transposed = get(CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N;
  const std::uint64_t k = a_transposed ? a->rows : a->columns;
  if (c->rows != d->rows || c->columns != d->columns ||
      std::pair(b->rows, b->columns) !=
          (b_transposed ? std::pair(d->columns, k) : std::pair(k, d->columns))) {
    return std::nullopt;
  }
  return LtProduct{{{static_cast<std::int64_t>(d->rows), static_cast<std::int64_t>(d->columns),
                     static_cast<std::int64_t>(k)},
                    {call.inputs[0], a->type, a->leading, a_transposed},
                    {call.inputs[1], b->type, b->leading, b_transposed},
                    {call.d, d->type, d->leading}},
                   {call.inputs[2], c->type, c->leading}};
}

// The layouts and the algorithm for pieces of one width. The whole's algorithm has tiles that
// were chosen to fill the whole's waves.
template <int kMajor>
class PieceCall {
 public:
  PieceCall(const LtCall& whole, const LtProduct& described, std::int64_t columns)
      : call_(whole), described_(described) {
    const auto& [product, addend] = described;
    const auto describe = [&](std::size_t index, const Matrix& matrix, std::int64_t rows) {
      call_.layouts.at(index) = &layouts_.at(index);
      LANEWAY_LT(cublasLtMatrixLayoutInit_internal)(
          &layouts_.at(index), sizeof layouts_.at(index), matrix.type,
          matrix.transposed ? columns : rows, matrix.transposed ? rows : columns, matrix.leading);
    };
    describe(1, product.b, product.size.k);
    describe(2, addend, product.size.m);
    describe(3, product.c, product.size.m);
    ChooseAlgorithm();
  }
  PieceCall(const PieceCall&) = delete;
  PieceCall& operator=(const PieceCall&) = delete;

  [[nodiscard]] bool possible() const { return call_.algorithm != nullptr; }

  cublasStatus_t RunFrom(std::int64_t column) {
    const auto& [product, addend] = described_;
    call_.inputs[1] = product.b.At(0, column);
    if (addend.data != nullptr) call_.inputs[2] = addend.At(0, column);
    call_.d = product.c.At(0, column);
    return CallReal<kMajor>(call_);
  }

 private:
  void ChooseAlgorithm() {
    constexpr std::uintptr_t kBestAlignment = 256;
    cublasLtMatmulPreferenceOpaque_t wishes{};
    LANEWAY_LT(cublasLtMatmulPreferenceInit_internal)(&wishes, sizeof wishes);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      LANEWAY_LT(cublasLtMatmulPreferenceSetAttribute)(&wishes, attribute, &value, sizeof value);
    };
    const auto alignment = [](const void* address) {
      return 1U << static_cast<unsigned>(
                 std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | kBestAlignment));
    };
    const void* bias = nullptr;
    std::size_t written = 0;
    LANEWAY_LT(cublasLtMatmulDescGetAttribute)(call_.how, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                               static_cast<void*>(&bias), sizeof bias, &written);
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{call_.workspace_bytes});
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(call_.inputs[0]));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(call_.inputs[1]));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(call_.inputs[2]));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, std::min(alignment(call_.d), alignment(bias)));
    int found = 0;
    LANEWAY_LT(cublasLtMatmulAlgoGetHeuristic)(call_.handle, call_.how, call_.layouts[0],
                                               call_.layouts[1], call_.layouts[2], call_.layouts[3],
                                               &wishes, 1, &chosen_, &found);
    call_.algorithm = found != 0 ? &chosen_.algo : nullptr;
  }

  LtCall call_;
  const LtProduct& described_;
  std::array<cublasLtMatrixLayoutOpaque_t, 4> layouts_{};
  cublasLtMatmulHeuristicResult_t chosen_{};
};

// A kernel with a block for each of the device's SMs takes twice as long in a fence.
template <int kMajor>
class WithinFence {
 public:
  explicit WithinFence(cublasLtMatmulDesc_t how) : how_(how) {
    std::size_t written = 0;
    LANEWAY_LT(cublasLtMatmulDescGetAttribute)(how, kTarget, &before_, sizeof before_, &written);
    Aim(FencedSms());
  }
  WithinFence(const WithinFence&) = delete;
  WithinFence& operator=(const WithinFence&) = delete;
  ~WithinFence() { Aim(before_); }

 private:
  static constexpr auto kTarget = CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET;

  void Aim(std::int32_t sms) const {
    if (FencedSms() != 0)
      LANEWAY_LT(cublasLtMatmulDescSetAttribute)(how_, kTarget, &sms, sizeof sms);
  }

  cublasLtMatmulDesc_t how_;
  std::int32_t before_ = 0;
};

// cuBLAS's own calls may have settings that no public attribute shows.
bool IsFromCublas(const LtCall& call) {
  Dl_info caller{};
  return dladdr(call.caller, &caller) != 0 && std::strstr(caller.dli_fname, "libcublas") != nullptr;
}

// Only columns are cut, so a bias, which has one value for each row, serves every piece.
template <int kMajor>
cublasStatus_t Matmul(const LtCall& call) {
  const auto described = LanewayPieceNanoseconds() != 0 ? Describe<kMajor>(call) : std::nullopt;
  if (!described || !described->product.IsWorthTiming()) return CallReal<kMajor>(call);
  const Product& product = described->product;
  OperatorScope scope(product.Key(), product.Guess());
  const std::int64_t columns = product.size.n;
  const std::int64_t width = PieceOf(product.size, scope.pieces(), SmsToFill(), {.m = false}).n;
  if (width == columns || IsFromCublas(call)) return CallReal<kMajor>(call);
  const std::int64_t last_start = (columns - 1) / width * width;
  const WithinFence<kMajor> fence(call.how);
  PieceCall<kMajor> usual(call, *described, width);
  PieceCall<kMajor> last(call, *described, columns - last_start);
  if (!usual.possible() || !last.possible()) return CallReal<kMajor>(call);
  scope.MarkCut();
  for (std::int64_t start = 0; start < last_start; start += width) {
    if (const cublasStatus_t status = usual.RunFrom(start); status != CUBLAS_STATUS_SUCCESS) {
      return status;
    }
  }
  return last.RunFrom(last_start);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage)
LANEWAY_REPLACE("libcublasLt", cublasLtMatmul, Matmul,
                (cublasLtHandle_t handle, cublasLtMatmulDesc_t how, const void* alpha,
                 const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                 cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                 cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                 const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                 std::size_t workspace_bytes, cudaStream_t stream),
                ({handle,
                  how,
                  alpha,
                  beta,
                  {a, b, c},
                  d,
                  {a_layout, b_layout, c_layout, d_layout},
                  algorithm,
                  workspace,
                  workspace_bytes,
                  stream,
                  __builtin_return_address(0)}))
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)

}  // namespace laneway::gates

#include "gpu/handlers/onnx/index_check.h"

#include <algorithm>
#include <array>
#include <optional>

#include "gpu/handlers/onnx/bounds.h"
#include "gpu/handlers/onnx/kernels.h"
#include "gpu/handlers/onnx/lookups.h"
#include "gpu/handlers/onnx/values.h"
#include "gpu/handlers/refuse.h"

namespace laneway::onnx {
namespace {

struct Refusals {
  std::int32_t* refused = nullptr;
  std::span<const std::int32_t> by_number;
};

thread_local Refusals refusals_in_scope;

// ONNX Runtime calls the operators through C, and takes their failures as statuses.
OrtStatus* StatusOf(const auto& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const HandlerError& failure) {
    const bool invalid = failure.status() == LANEWAY_INVALID;
    return Api().CreateStatus(invalid ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, failure.what());
  } catch (const std::exception& failure) {
    return Api().CreateStatus(ORT_FAIL, failure.what());
  }
}

enum class Kind : std::uint8_t { kOnHost, kOnGpu, kFixed };
enum class Subject : std::uint8_t { kIndices, kLengths };

// The inputs of a check. Only a check of lengths has the last two.
enum CheckInput : std::uint8_t { kValuesInput, kTableInput, kOtherInput, kScalarInput };

std::string TextOf(const OrtKernelInfo* info, const char* name) {
  auto size = Get<std::size_t>(Api().KernelInfoGetAttribute_string, info, name, nullptr);
  std::string text(size, '\0');
  Check(Api().KernelInfoGetAttribute_string(info, name, text.data(), &size));
  text.pop_back();  // The size counts a terminating zero.
  return text;
}

class Checker {
 public:
  Checker(const OrtKernelInfo* info, Kind kind, Subject subject)
      : kind_(kind), cause_(TextOf(info, "cause")) {
    const auto integer = [&](const char* name) {
      return Get<std::int64_t>(Api().KernelInfoGetAttribute_int64, info, name);
    };
    number_ = integer("number");
    axis_ = integer("axis");
    if (subject == Subject::kLengths) {
      bound_ = static_cast<Bound>(integer("bound"));
      given_shapes_ = integer("given_shapes") != 0;
    } else {
      coordinates_ = integer("coordinates") != 0;
      from_end_ = integer("from_end") != 0;
    }
  }

  void Run(OrtKernelContext* context) const {
    OrtValue* indices = Input(context, kValuesInput);
    const Dims dims = DimsOf(indices);
    auto* checked =
        Get<OrtValue*>(Api().KernelContext_GetOutput, context, 0, dims.data(), dims.size());
    if (BytesOf(indices) == 0) return;

    // A check of fixed indices has its output on the GPU, and leaves it unwritten.
    IndexCheck check{.indices = DataOf(indices),
                     .checked = kind_ == Kind::kFixed ? nullptr : DataOf(checked),
                     .wide = TypeOf(indices) == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
                     .from_end = from_end_};
    check.count = BytesOf(indices) / (check.wide ? sizeof(std::int64_t) : sizeof(std::int32_t));
    if (bound_) {
      SetInterval(check, IntervalOf(*bound_, axis_, OperandsOf(context), kind_ == Kind::kOnGpu));
    } else {
      SetSizes(check, DimsOf(Input(context, kTableInput)),
               coordinates_ && !dims.empty() ? dims.back() : 1);
    }
    if (kind_ == Kind::kOnGpu) {
      const auto& [refused, by_number] = refusals_in_scope;
      CheckOnGpu(Get<void*>(Api().KernelContext_GetGPUComputeStream, context), check, refused,
                 refused != nullptr ? by_number[number_] : 0);
      return;
    }
    for (std::size_t i = 0; i < check.count; ++i) {
      if (!check.CopyIfInside(i)) Refuse(cause_);
    }
  }

 private:
  // Null for an optional input that is left out.
  static OrtValue* Input(OrtKernelContext* context, std::size_t index) {
    return const_cast<OrtValue*>(
        Get<const OrtValue*>(Api().KernelContext_GetInput, context, index));
  }

  [[nodiscard]] Dims OperandShape(OrtValue* operand) const {
    if (!given_shapes_) return DimsOf(operand);
    const auto* sizes = static_cast<const std::int64_t*>(DataOf(operand));
    return {sizes, sizes + (BytesOf(operand) / sizeof(std::int64_t))};
  }

  Operands OperandsOf(OrtKernelContext* context) const {
    Operands operands{.values = DimsOf(Input(context, kValuesInput)),
                      .table = OperandShape(Input(context, kTableInput))};
    if (OrtValue* other = Input(context, kOtherInput)) operands.other = OperandShape(other);
    if (OrtValue* scalar = Input(context, kScalarInput)) {
      if (BytesOf(scalar) != sizeof(std::int32_t))
        Refuse("a past or total length is not one value");
      operands.scalar = *static_cast<const std::int32_t*>(DataOf(scalar));
    }
    return operands;
  }

  // The last value is the substitute, since a length of 0 is a special case for most kernels.
  void SetInterval(IndexCheck& check, Interval interval) const {
    if (interval.first >= interval.end) Refuse(cause_);
    check.lowest = interval.first;
    check.sizes[0] = interval.end;
    check.substitute = interval.end - 1;
  }

  void SetSizes(IndexCheck& check, std::span<const std::int64_t> table, std::int64_t axes) const {
    const std::int64_t first = axis_ < 0 ? axis_ + std::ssize(table) : axis_;
    if (first < 0 || first + axes > std::ssize(table)) Refuse(cause_);
    if (axes > IndexCheck::kMaxAxes) {
      Refuse("an index has over ", IndexCheck::kMaxAxes, " coordinates, and cannot be checked");
    }
    const auto sizes = table.subspan(first, axes);
    // On a GPU there would be no safe index to put in a bad one's place.
    if (std::ranges::count(sizes, 0) != 0) Refuse(cause_);
    check.axes = sizes.size();
    std::ranges::copy(sizes, std::begin(check.sizes));
  }

  Kind kind_;
  std::string cause_;
  std::int64_t number_ = 0;
  std::int64_t axis_ = 0;
  bool coordinates_ = false;
  bool from_end_ = false;
  std::optional<Bound> bound_;  // Only for lengths.
  bool given_shapes_ = false;   // The table and the other are outputs of Shape.
};

// One check, for one type of index.
struct Operator : OrtCustomOp {
  const char* name;
  Kind kind;
  ONNXTensorElementDataType type;
  Subject subject = Subject::kIndices;
};

const Operator& Own(const OrtCustomOp* base) { return static_cast<const Operator&>(*base); }

constexpr OrtCustomOp kCalls = {
    .version = kApiVersion,
    .GetName = [](const OrtCustomOp* base) { return Own(base).name; },
    .GetExecutionProviderType = [](const OrtCustomOp* base) -> const char* {
      return Own(base).kind == Kind::kOnHost ? "CPUExecutionProvider" : "CUDAExecutionProvider";
    },
    .GetInputType =
        [](const OrtCustomOp* base, std::size_t input) {
          if (input == kScalarInput) return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
          return input == kValuesInput ? Own(base).type : ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
        },
    .GetInputTypeCount = [](const OrtCustomOp* base) -> std::size_t {
      return Own(base).subject == Subject::kLengths ? 4 : 2;
    },
    .GetOutputType = [](const OrtCustomOp* base, std::size_t) { return Own(base).type; },
    .GetOutputTypeCount = [](const OrtCustomOp*) { return std::size_t{1}; },
    .KernelDestroy = [](void* checker) { delete static_cast<Checker*>(checker); },
    .GetInputCharacteristic =
        [](const OrtCustomOp*, std::size_t input) {
          return input < kOtherInput ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
        },
    .GetOutputCharacteristic = [](const OrtCustomOp*,
                                  std::size_t) { return INPUT_OUTPUT_REQUIRED; },
    .GetInputMemoryType =
        [](const OrtCustomOp* base, std::size_t input) {
          const bool on_host =
              input == kScalarInput || (Own(base).kind == Kind::kFixed && input == kValuesInput);
          return on_host ? OrtMemTypeCPUInput : OrtMemTypeDefault;
        },
    .CreateKernelV2 =
        [](const OrtCustomOp* base, const OrtApi*, const OrtKernelInfo* info, void** checker) {
          return StatusOf([&] { *checker = new Checker(info, Own(base).kind, Own(base).subject); });
        },
    .KernelComputeV2 =
        [](void* checker, OrtKernelContext* context) {
          return StatusOf([&] { static_cast<const Checker*>(checker)->Run(context); });
        },
};

constexpr std::array kOperators = {
    Operator{kCalls, kCheckOnHost, Kind::kOnHost, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
    Operator{kCalls, kCheckOnHost, Kind::kOnHost, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
    Operator{kCalls, kCheckOnGpu, Kind::kOnGpu, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
    Operator{kCalls, kCheckOnGpu, Kind::kOnGpu, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
    Operator{kCalls, kCheckFixed, Kind::kFixed, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
    Operator{kCalls, kCheckFixed, Kind::kFixed, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
    Operator{kCalls, kCheckLengthsOnHost, Kind::kOnHost, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
             Subject::kLengths},
    Operator{kCalls, kCheckLengthsOnHost, Kind::kOnHost, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
             Subject::kLengths},
    Operator{kCalls, kCheckLengthsOnGpu, Kind::kOnGpu, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
             Subject::kLengths},
    Operator{kCalls, kCheckLengthsOnGpu, Kind::kOnGpu, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
             Subject::kLengths},
};

}  // namespace

void AddIndexChecks(OrtSessionOptions* options) {
  static OrtCustomOpDomain* const kDomain = [] {
    auto* domain = Get<OrtCustomOpDomain*>(Api().CreateCustomOpDomain, kCheckDomain);
    for (const Operator& each : kOperators) Check(Api().CustomOpDomain_Add(domain, &each));
    return domain;
  }();
  Check(Api().AddCustomOpDomain(options, kDomain));
}

RefusalScope::RefusalScope(std::int32_t* refused, std::span<const std::int32_t> refusals) {
  refusals_in_scope = {refused, refusals};
}

RefusalScope::~RefusalScope() { refusals_in_scope = {}; }

}  // namespace laneway::onnx

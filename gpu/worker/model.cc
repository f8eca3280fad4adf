#include "gpu/worker/model.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <map>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

static_assert(LANEWAY_MAX_RANK == kMaxRank && LANEWAY_MAX_TENSORS == kMaxTensors);
static_assert(LANEWAY_BOOL == static_cast<int>(DataType::kBool) &&
              LANEWAY_BF16 == static_cast<int>(DataType::kBf16));

absl::Status HandlerFailure(LanewayStatus status, const std::string& text) {
  if (status == LANEWAY_INVALID) return absl::InvalidArgumentError(text);
  if (status == LANEWAY_TOO_LARGE) return absl::ResourceExhaustedError(text);
  return absl::InternalError(text);
}

// Makes one call into a handler. The interface forbids exceptions, but one that escapes a handler
// written in C++ against the plain header should still cost only its message.
template <typename Function, typename... Arguments>
absl::Status CallHandler(Function* function, Arguments... arguments) {
  LanewayError error;
  error.text[0] = '\0';
  LanewayStatus status = LANEWAY_FAILED;
  try {
    status = function(arguments..., &error);
  } catch (const std::exception& escaped) {
    return absl::InternalError(escaped.what());
  }
  if (status == LANEWAY_OK) return absl::OkStatus();
  std::string text(error.text, strnlen(error.text, sizeof error.text));
  if (text.empty()) text = "the handler failed, and gave no cause";
  return HandlerFailure(status, text);
}

absl::StatusOr<LanewayHandler> OpenHandler(const std::filesystem::path& path) {
  const std::string name = Quote(path.native());
  // Given a path that it knows, dlopen would quietly give the old code again.
  static std::map<std::filesystem::path, std::filesystem::file_time_type> opened;
  std::error_code missing;
  const auto changed = std::filesystem::last_write_time(path, missing);
  if (const auto known = opened.find(path); known != opened.end() && known->second != changed) {
    return absl::FailedPreconditionError(
        Cat(name,
            " has changed since this worker loaded it: give the new library another name, "
            "or restart the server"));
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the error for each thread.
  if (library == nullptr) return absl::NotFoundError(Cat("cannot load ", name, ": ", dlerror()));
  opened.emplace(path, changed);
  auto* entry = reinterpret_cast<decltype(laneway_handler)*>(dlsym(library, "laneway_handler"));
  const LanewayHandler* table = entry != nullptr ? entry() : nullptr;
  if (table == nullptr) {
    return absl::NotFoundError(Cat(name,
                                   " is no handler: it exports no laneway_handler() that "
                                   "returns a table (in C++, use LANEWAY_HANDLER)"));
  }
  if (table->major != LANEWAY_HANDLER_MAJOR || table->minor > LANEWAY_HANDLER_MINOR) {
    return absl::FailedPreconditionError(
        Cat(name, " was built for handler interface ", table->major, '.', table->minor,
            ", and this server has ", LANEWAY_HANDLER_MAJOR, '.', LANEWAY_HANDLER_MINOR,
            ": rebuild it against this server's headers"));
  }
  LanewayHandler handler{};  // Calls that are newer than the library stay null.
  std::memcpy(&handler, table, std::min(table->size, sizeof handler));
  if (handler.load == nullptr || handler.enqueue == nullptr) {
    return absl::FailedPreconditionError(
        Cat(name, " must set size, load and enqueue in its table"));
  }
  return handler;
}

std::vector<LanewayTensorSpec> HandlerSpecs(const std::vector<TensorSpec>& specs) {
  std::vector<LanewayTensorSpec> converted;
  converted.reserve(specs.size());
  for (const TensorSpec& spec : specs) {
    converted.push_back(
        {spec.name.c_str(), static_cast<LanewayType>(spec.type), HandlerShape(spec.shape)});
  }
  return converted;
}

// Checks what a handler declared as its inputs or outputs, and that the configuration agrees.
absl::StatusOr<std::vector<TensorSpec>> DeclaredSpecs(std::string_view kind,
                                                      std::span<const LanewayTensorSpec> declared,
                                                      const std::vector<TensorSpec>& configured) {
  if (declared.empty() || declared.size() > kMaxTensors) {
    return absl::InvalidArgumentError(Cat("the handler declares ", declared.size(), ' ', kind,
                                          ", and must declare 1 to ", kMaxTensors));
  }
  std::vector<TensorSpec> specs;
  std::string listing;
  for (const LanewayTensorSpec& tensor : declared) {
    const std::string name = tensor.name != nullptr ? tensor.name : "";
    const bool named = !name.empty() && std::ranges::count(specs, name, &TensorSpec::name) == 0;
    if (!named || tensor.type < LANEWAY_BOOL || tensor.type > LANEWAY_BF16 ||
        tensor.shape.rank < 0 || tensor.shape.rank > kMaxRank ||
        std::ranges::any_of(ViewOf(tensor.shape), [](auto size) { return size < kAnySize; })) {
      return absl::InvalidArgumentError(Cat("among the handler's ", kind, ", ", Quote(name),
                                            " needs a name of its own, a known type and a shape"));
    }
    const ShapeView shape = ViewOf(tensor.shape);
    specs.push_back({name, static_cast<DataType>(tensor.type), {shape.begin(), shape.end()}});
    listing += Cat(listing.empty() ? "" : ", ", Quote(name), ' ', DataTypeName(specs.back().type),
                   ' ', FormatShape(shape));
  }
  if (!configured.empty() && configured != specs) {
    return absl::InvalidArgumentError(Cat(kind, ": the handler's own are ", listing));
  }
  return specs;
}

std::string WhyNotCapturable(const LanewayModelInfo& info, const ModelReport& declared) {
  if (info.capturable == 0) {
    const std::string reason = OneLine(info.eager_reason != nullptr ? info.eager_reason : "");
    return reason.empty() ? "its handler does not declare it capturable" : reason;
  }
  for (const TensorSpec& input : declared.inputs) {
    bool paddable = input.type != DataType::kBytes;
    for (std::size_t axis = 0; info.max_cached_graphs <= 0 && axis < input.shape.size(); ++axis) {
      const bool padded = axis == 0 ? declared.rows_independent : info.length_count != 0;
      paddable = paddable && (padded || input.shape[axis] != kAnySize);
    }
    if (!paddable) return Cat("input ", Quote(input.name), " varies in size, and cannot be padded");
  }
  return "";
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> Model::Load(const ModelSpec& spec,
                                                   const DeviceReport& device,
                                                   const std::filesystem::path& builtin_dir) {
  std::filesystem::path library = spec.handler;
  if (!library.is_absolute()) {
    library = builtin_dir / (spec.handler + "-handler.so");
    if (spec.handler == "torch" && !std::filesystem::exists(library)) {
      return absl::NotFoundError("handler: torch is built apart from the server, by `make torch`");
    }
    if (spec.handler == "onnx" && !std::filesystem::exists(library)) {
      return absl::NotFoundError(
          "handler: this build of Laneway has no onnx handler, since it was made without ONNX "
          "Runtime's header; docs/onnx.md says how to build it");
    }
  }
  const absl::StatusOr<LanewayHandler> handler = OpenHandler(library);
  LANEWAY_RETURN_IF_ERROR(WithContext(handler.status(), "handler"));

  // Such a handler may keep its tensors in arrays of the size that its header gave.
  constexpr std::size_t kMaxTensorsBeforeMinor2 = 16;
  if (handler->minor < 2 &&
      std::max(spec.inputs.size(), spec.outputs.size()) > kMaxTensorsBeforeMinor2) {
    return absl::FailedPreconditionError(
        Cat("handler: it was built for ", kMaxTensorsBeforeMinor2,
            " inputs and as many outputs at most: rebuild it against this server's headers"));
  }

  std::vector<LanewayNamedSize> named_sizes;
  named_sizes.reserve(spec.input_sizes.size());
  for (const NamedSize& size : spec.input_sizes) {
    named_sizes.push_back({size.tensor, size.axis, size.formula.text.c_str()});
  }
  std::vector<LanewayOption> options;
  options.reserve(spec.options.size());
  for (const auto& [key, value] : spec.options) options.push_back({key.c_str(), value.c_str()});
  if (!spec.python.empty()) options.push_back({"python", spec.python.c_str()});
  const std::vector<LanewayTensorSpec> inputs = HandlerSpecs(spec.inputs);
  const std::vector<LanewayTensorSpec> outputs = HandlerSpecs(spec.outputs);
  const LanewayLoadArgs args{
      .size = sizeof args,
      .name = spec.name.c_str(),
      .file = spec.file.c_str(),
      .options = options.data(),
      .option_count = options.size(),
      .inputs = inputs.data(),
      .input_count = inputs.size(),
      .outputs = outputs.data(),
      .output_count = outputs.size(),
      .max_batch = spec.max_batch,
      .device = device.kind == DeviceKind::kCuda ? LANEWAY_CUDA : LANEWAY_CPU,
      .device_index = device.index,
      .device_memory = device.memory,
      .named_sizes = named_sizes.data(),
      .named_size_count = named_sizes.size(),
  };
  LanewayModelInfo info{.size = sizeof info};
  void* handle = nullptr;
  const absl::Status loaded = CallHandler(handler->load, &args, &info, &handle);
  // A handler's refusal may quote an option, or a name from the model's file.
  if (!loaded.ok()) return absl::Status(loaded.code(), OneLine(Cat(loaded.message())));
  std::unique_ptr<Model> model(new Model(spec, *handler, handle));
  LANEWAY_RETURN_IF_ERROR(model->Declare(info));
  return model;
}

absl::Status Model::Declare(const LanewayModelInfo& info) {
  LANEWAY_ASSIGN_OR_RETURN(declared_.inputs,
                           DeclaredSpecs("inputs", {info.inputs, info.input_count}, spec_.inputs));
  LANEWAY_ASSIGN_OR_RETURN(
      declared_.outputs,
      DeclaredSpecs("outputs", {info.outputs, info.output_count}, spec_.outputs));
  // Rows can be joined and parted only if their count is free and each has the same size.
  const auto has_rows = [](const TensorSpec& tensor) {
    return !tensor.shape.empty() && tensor.shape[0] == kAnySize && tensor.type != DataType::kBytes;
  };
  declared_.rows_independent = info.rows_independent != 0 &&
                               std::ranges::all_of(declared_.inputs, has_rows) &&
                               std::ranges::all_of(declared_.outputs, has_rows);
  if (info.description != nullptr) declared_.description = OneLine(info.description);
  if (info.refusal != nullptr && *info.refusal != '\0') refusal_ = info.refusal;
  for (const LanewayRefusal& refusal : std::span(info.refusals, info.refusal_count)) {
    refusals_.push_back(HandlerFailure(refusal.status, refusal.text));
  }
  for (std::size_t i = 0; i < declared_.inputs.size(); ++i) {
    TensorSpec& input = declared_.inputs[i];
    input.optional = info.optional_inputs != nullptr && info.optional_inputs[i] != 0;
    if (info.sample_shapes == nullptr) continue;
    const LanewayShape& sample = info.sample_shapes[i];
    if (std::cmp_not_equal(sample.rank, input.shape.size()) ||
        !ShapeMatches(input.shape, ViewOf(sample))) {
      return absl::InvalidArgumentError(Cat("the handler's sample shape for input ",
                                            Quote(input.name), " contradicts its declaration"));
    }
    sample_shapes_.emplace_back(sample.dims, sample.dims + sample.rank);
  }
  places_outputs_ = info.places_outputs != 0;
  overlaps_ = info.overlaps != 0;
  declared_.obeys_grid_limit = info.obeys_grid_limit != 0;
  max_cached_graphs_ = std::max(info.max_cached_graphs, 0);
  why_not_capturable_ = WhyNotCapturable(info, declared_);
  return ChooseBuckets(info);
}

absl::Status Model::ChooseBuckets(const LanewayModelInfo& info) {
  if (declared_.rows_independent || max_cached_graphs_ != 0) {
    batches_.assign(info.batches, info.batches + info.batch_count);
  }
  has_batches_ = declared_.rows_independent || !batches_.empty();
  pads_lengths_ = info.length_count != 0;
  lengths_.assign(info.lengths, info.lengths + info.length_count);
  if (declared_.rows_independent && batches_.empty()) {
    // Powers of two, so that padding at most doubles the work. Without graphs, the ends will do.
    const std::int64_t most = spec_.max_batch;
    for (std::int64_t rows = 1; rows < most; rows = why_not_capturable_.empty() ? 2 * rows : most) {
      batches_.push_back(rows);
    }
    batches_.push_back(most);
  }
  if (declared_.rows_independent && spec_.slice_rows.value_or(0) > 0) {
    batches_.push_back(*spec_.slice_rows);
  }
  for (std::vector<std::int64_t>* sizes : {&batches_, &lengths_}) {
    if (sizes->empty()) sizes->push_back(1);
    std::ranges::sort(*sizes);
    sizes->erase(std::ranges::unique(*sizes).begin(), sizes->end());
    if (sizes->front() < 1) return absl::InvalidArgumentError("batches and lengths start from 1");
  }
  return absl::OkStatus();
}

absl::Status Model::Refusal(std::int32_t value) const {
  if (value == 0) return absl::OkStatus();
  if (value > 0 && std::cmp_less_equal(value, refusals_.size())) return refusals_[value - 1];
  return absl::InvalidArgumentError(refusal_);
}

Shape Model::WarmUpShape(std::size_t input, std::int64_t rows, std::int64_t length) const {
  Shape shape = declared_.inputs[input].shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != kAnySize) continue;
    const bool given = sample_shapes_.empty() || (axis == 0 ? has_batches_ : pads_lengths_);
    const std::int64_t size = axis == 0 ? rows : length;
    shape[axis] = given ? size : sample_shapes_[input][axis];
  }
  return shape;
}

Model::~Model() {
  if (handler_.unload != nullptr) handler_.unload(handle_);
}

absl::StatusOr<std::unique_ptr<ModelInstance>> ModelInstance::Make(const Model& model,
                                                                   const LanewayLane& lane) {
  void* handle = model.handle_;
  if (model.handler_.instantiate != nullptr) {
    LANEWAY_RETURN_IF_ERROR(CallHandler(model.handler_.instantiate, model.handle_, &lane, &handle));
  }
  return std::unique_ptr<ModelInstance>(new ModelInstance(model, lane, handle));
}

ModelInstance::~ModelInstance() {
  const LanewayHandler& handler = model_.handler_;
  if (handler.instantiate != nullptr && handler.release != nullptr) handler.release(handle_);
}

absl::Status ModelInstance::Bounds(const LanewayBatch& batch) const {
  if (model_.handler_.bounds == nullptr) return absl::OkStatus();
  return CallHandler(model_.handler_.bounds, handle_, &batch);
}

absl::Status ModelInstance::Enqueue(const LanewayBatch& batch) const {
  return CallHandler(model_.handler_.enqueue, handle_, &lane_, &batch);
}

absl::StatusOr<void*> ModelInstance::Capture(const LanewayBatch& batch) const {
  void* graph = nullptr;
  LANEWAY_RETURN_IF_ERROR(CallHandler(model_.handler_.capture, handle_, &lane_, &batch, &graph));
  if (graph == nullptr) return absl::InternalError("the handler's capture gave no graph");
  return graph;
}

}  // namespace laneway

// AOTInductor packages.
#include <sys/utsname.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <algorithm>

#include "gpu/handlers/torch/devices.h"
#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/formats.h"
#include "gpu/handlers/torch/package_signature.h"

namespace laneway::pytorch {
namespace {

using Loader = torch::inductor::AOTIModelPackageLoader;

bool CpuHas([[maybe_unused]] const std::string& instructions) {
#ifdef __x86_64__
  if (instructions.find("AVX512") != std::string::npos) return __builtin_cpu_supports("avx512f");
  if (instructions.find("AVX2") != std::string::npos) return __builtin_cpu_supports("avx2");
#endif
  return true;
}

void CheckTarget(std::unordered_map<std::string, std::string> built, at::Device device) {
  const auto refuse = [](const std::string& theirs, const std::string& ours) {
    Refuse("the package was built for ", theirs, ", and this server runs on ", ours,
           ": export it again there");
  };
  const std::string kind = device.is_cuda() ? "cuda" : "cpu";
  if (built["AOTI_DEVICE_KEY"] != kind) refuse(built["AOTI_DEVICE_KEY"], kind);
  utsname host{};
  uname(&host);
  const std::string& machine = built["AOTI_MACHINE"];
  if (!machine.empty() && machine != host.machine) refuse(machine, host.machine);
  if (!device.is_cuda() && !CpuHas(built["AOTI_CPU_ISA"])) {
    refuse("a CPU with " + built["AOTI_CPU_ISA"], "one without");
  }
  const std::string& capability = built["AOTI_COMPUTE_CAPABILITY"];
  if (device.is_cuda() && !capability.empty() && capability != CudaCapability(device)) {
    refuse("another GPU, sm_" + capability, "sm_" + CudaCapability(device));
  }
}

void CheckDeclared(const std::vector<Port>& ports, const std::vector<CompiledInput>& compiled) {
  if (ports.size() != compiled.size()) {
    Refuse("the package takes ", compiled.size(), " inputs, and ", ports.size(), " are declared");
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const std::string type = c10::toString(TorchType(ports[i].type));
    Dims shape;
    for (const CompiledAxis& axis : compiled[i].axes) {
      shape.push_back(axis.range.least == axis.range.most ? axis.range.most : LANEWAY_ANY_SIZE);
    }
    const auto allows = [](std::int64_t own, std::int64_t declared) {
      return own == declared || own == LANEWAY_ANY_SIZE;
    };
    if (type != compiled[i].type || !std::ranges::equal(shape, ports[i].shape, allows)) {
      Refuse("input '", ports[i].name, "' is declared as ", type, ' ', FormatDims(ports[i].shape),
             ", and the package takes ", compiled[i].type, ' ', FormatDims(shape));
    }
  }
}

// Compiling a convolution for the CPU asks whether there are 16 rows, and records the example's
// answer as a limit on the input. libtorch asks again at each call, so the limit is not real.
void IgnoreConvolutionThreshold(std::vector<CompiledInput>& inputs) {
  constexpr std::int64_t kThreshold = 16;
  for (CompiledInput& input : inputs) {
    if (input.axes.empty()) continue;
    SizeRange& rows = input.axes[0].range;
    if (rows.least == rows.most) continue;
    if (rows.least == kThreshold) rows.least = 1;
    if (rows.most == kThreshold - 1) rows.most = INT64_MAX;
  }
}

// A dict's keys are a JSON list within a JSON string: "context": "[\"a\", \"b\"]".
std::vector<std::string> OutputKeys(const std::string& spec) {
  const std::string children = "\"children_spec\": [{";
  const std::size_t end = spec.find(children);
  if (end == std::string::npos) return {};
  std::vector<std::string> keys;
  for (std::size_t open = spec.find("\\\""); open < end;) {
    const std::size_t close = spec.find("\\\"", open + 2);
    keys.push_back(spec.substr(open + 2, close - open - 2));
    open = close < end ? spec.find("\\\"", close + 2) : end;
  }
  return keys;
}

// One single-threaded runner serves every lane. The other kind waits on events, which cannot be
// captured, and a runner each would copy the weights. Sharing is safe because a run writes nothing
// to the runner but its kernels' handles and folded constants, on first use, which is at load.
class Package final : public Program {
 public:
  Package(const Settings& settings, at::Device device, const std::string& name,
          const std::string& wrapper)
      : ports_(settings.inputs), compiled_(ReadSignature(wrapper)) {
    CheckTarget(Loader::load_metadata_from_package(settings.file, name), device);
    CheckDeclared(ports_, compiled_);
    if (device.is_cpu()) IgnoreConvolutionThreshold(compiled_);
    const ErrorTap tap;
    try {
      loader_ = std::make_unique<Loader>(settings.file, name, /*run_single_threaded=*/true,
                                         /*num_runners=*/1, device.index());
    } catch (const std::exception& failure) {
      throw tap.Cause(failure);
    }
    keys_ = OutputKeys(loader_->get_call_spec().at(1));
  }

  [[nodiscard]] std::string kind() const override { return "AOTInductor"; }

  [[nodiscard]] bool Holds(at::ScalarType type) const override {
    return std::ranges::any_of(
        loader_->get_runner()->getConstantNamesToDtypes(),
        [type](const auto& weight) { return weight.second == static_cast<std::int32_t>(type); });
  }

  [[nodiscard]] SizeRange RangeOf(Axis axis) const override {
    return compiled_[axis.input].axes[axis.axis].range;
  }

  void Admit(const Shapes& shapes) const override {
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      for (std::size_t axis = 0; axis < shapes[i].size(); ++axis) {
        const auto& [range, stride, same_as] = compiled_[i].axes[axis];
        const auto refuse = [&](const auto&... wanted) {
          Refuse("input '", ports_[i].name, "' is ", FormatDims(shapes[i]),
                 ", and the package needs dimension ", axis, " to be ", wanted...);
        };
        if (shapes[i][axis] < range.least) refuse("at least ", range.least);
        if (shapes[i][axis] > range.most) refuse("at most ", range.most);
        if (same_as && shapes[i][axis] != shapes[same_as->input][same_as->axis]) {
          refuse(shapes[same_as->input][same_as->axis], ", as in '", ports_[same_as->input].name,
                 "'");
        }
      }
    }
  }

  [[nodiscard]] Results Run(const Tensors& inputs, void* stream) const override {
    Tensors laid_out;
    for (std::size_t i = 0; i < inputs.size(); ++i) laid_out.push_back(LayOut(i, inputs[i]));
    const ErrorTap tap;
    try {
      return {loader_->run(laid_out, stream), keys_};
    } catch (const std::exception& failure) {
      throw tap.Cause(failure);
    }
  }

 private:
  [[nodiscard]] bool HasCompiledStrides(std::size_t input, const at::Tensor& tensor) const {
    for (std::size_t axis = 0; axis < compiled_[input].axes.size(); ++axis) {
      const std::optional<std::int64_t> stride = compiled_[input].axes[axis].stride;
      if (stride && tensor.sizes()[axis] > 1 && tensor.strides()[axis] != *stride) return false;
    }
    return true;
  }

  [[nodiscard]] at::Tensor LayOut(std::size_t input, const at::Tensor& packed) const {
    if (HasCompiledStrides(input, packed)) return packed;
    at::Tensor moved =
        packed.dim() == 4 ? packed.contiguous(at::MemoryFormat::ChannelsLast) : packed;
    if (HasCompiledStrides(input, moved)) return moved;
    throw HandlerError(LANEWAY_FAILED, Text("input '", ports_[input].name,
                                            "' was exported neither contiguous nor channels-last"));
  }

  std::vector<Port> ports_;
  std::vector<CompiledInput> compiled_;
  std::unique_ptr<Loader> loader_;
  std::vector<std::string> keys_;
};

}  // namespace

std::unique_ptr<Program> OpenPackage(const Settings& settings, at::Device device,
                                     const std::string& name, const std::string& wrapper) {
  return std::make_unique<Package>(settings, device, name, wrapper);
}

}  // namespace laneway::pytorch

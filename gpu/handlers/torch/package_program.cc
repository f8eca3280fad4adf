// AOTInductor packages.
#include <sys/utsname.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <algorithm>

#include "gpu/handlers/torch/devices.h"
#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/formats.h"
#include "gpu/handlers/torch/package_names.h"
#include "gpu/handlers/torch/package_sizes.h"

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
    RefuseOtherGpu(capability, CudaCapability(device));
  }
}

void CheckDeclared(const Port& port, const CompiledInput& compiled) {
  const std::string type =
      port.type == LANEWAY_BYTES ? "BYTES" : c10::toString(TorchType(port.type));
  Dims shape;
  for (const CompiledAxis& axis : compiled.axes) {
    shape.push_back(axis.range.least == axis.range.most ? axis.range.most : LANEWAY_ANY_SIZE);
  }
  const auto allows = [](std::int64_t own, std::int64_t declared) {
    return own == declared || own == LANEWAY_ANY_SIZE;
  };
  if (type != compiled.type || !std::ranges::equal(shape, port.shape, allows)) {
    Refuse("input '", port.name, "' is declared as ", type, ' ', FormatDims(port.shape),
           ", and the package takes ", compiled.type, ' ', FormatDims(shape));
  }
}

std::unique_ptr<Loader> Load(const Settings& settings, at::Device device, const std::string& name) {
  CheckTarget(Loader::load_metadata_from_package(settings.file, name), device);
  const ErrorTap tap;
  try {
    return std::make_unique<Loader>(settings.file, name, /*run_single_threaded=*/true,
                                    /*num_runners=*/1, device.index());
  } catch (const std::exception& failure) {
    throw tap.Cause(failure);
  }
}

// One single-threaded runner serves every lane. The other kind waits on events, which cannot be
// captured, and a runner each would copy the weights. Sharing is safe because a run writes nothing
// to the runner but its kernels' handles and folded constants, on first use, which is at load.
class Package final : public Program {
 public:
  Package(const Settings& settings, at::Device device, const std::string& name,
          const PackageSource& source)
      : ports_(settings.inputs),
        source_(source),
        loader_(Load(settings, device, name)),
        arguments_(ReadArgumentNames(loader_->get_call_spec().at(0))),
        results_(ReadResultNames(loader_->get_call_spec().at(1))),
        order_(BindPackageInputs(NamesOf(ports_), arguments_.leaves, source.inputs)),
        sizes_(settings, source, order_, device.is_cpu()) {
    for (std::size_t i = 0; i < ports_.size(); ++i) CheckDeclared(ports_[i], CompiledAs(i));
    if (source.changed_constant) RefuseState(*source.changed_constant);
  }

  [[nodiscard]] std::string description() const override {
    const auto matches = MatchNames(NamesOf(ports_), arguments_.leaves, "input");
    const auto unmatched = std::ranges::count(matches, std::optional<std::size_t>());
    return Cat("AOTInductor",
               unmatched > 1 ? ", inputs by position since the file lacks their names" : "",
               sizes_.NeedsNames() ? ", some shapes refused until its sizes are named" : "");
  }

  [[nodiscard]] std::vector<KeptTensor> KeptTensors() const override {
    std::vector<KeptTensor> kept;
    for (const auto& [name, tensor] : loader_->get_runner()->extract_constants_map(false)) {
      kept.push_back({name, tensor, std::ranges::count(source_.buffers, name) != 0});
    }
    return kept;
  }

  [[nodiscard]] bool IndexesByValue() const override { return source_.indexes_by_value; }
  [[nodiscard]] SizeRange RangeOf(Axis axis) const override { return sizes_.RangeOf(axis); }
  [[nodiscard]] AxisSizes WaivedMinimums() const override { return sizes_.WaivedMinimums(); }
  void EnforceMinimum(Axis axis) override { sizes_.EnforceMinimum(axis); }
  void Conform(Shapes& shapes) const override { sizes_.Conform(shapes); }
  void Admit(const Shapes& shapes) const override { sizes_.Admit(shapes); }

  [[nodiscard]] Results Run(const Tensors& inputs, void* stream) const override {
    const Shapes shapes = ShapesOf(inputs);
    Tensors arguments(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      arguments[order_[i]] = AmongZeros(LayOut(i, inputs[i]), sizes_.MaxElementsRead(i, shapes));
    }
    const ErrorTap tap;
    Tensors tensors;
    try {
      tensors = loader_->run(arguments, stream);
    } catch (const std::exception& failure) {
      throw tap.Cause(failure);
    }
    if (tensors.size() != results_.leaves.size()) {
      throw HandlerError(LANEWAY_FAILED, Cat("the package records ", results_.leaves.size(),
                                             " results, and returns ", tensors.size()));
    }
    Results results{.is_dict = results_.is_dict};
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      results.values.push_back({results_.leaves[i].name, tensors[i]});
    }
    return results;
  }

 private:
  // What lies around an input in its slot is another message's. Code that takes the input to have
  // `elements` reads past its end, or before its start if it counts from the end.
  static at::Tensor AmongZeros(const at::Tensor& tensor, std::int64_t elements) {
    constexpr std::int64_t kAlignment = 256;  // Kernels are compiled for aligned inputs.
    const std::int64_t missing = elements - tensor.numel();
    if (missing <= 0) return tensor;
    const std::int64_t before = (missing + kAlignment - 1) / kAlignment * kAlignment;
    return tensor.new_zeros({before + elements})
        .as_strided(tensor.sizes(), tensor.strides(), before)
        .copy_(tensor);
  }

  [[nodiscard]] const CompiledInput& CompiledAs(std::size_t input) const {
    return source_.inputs[order_[input]];
  }

  [[nodiscard]] bool HasCompiledStrides(std::size_t input, const at::Tensor& tensor) const {
    for (std::size_t axis = 0; axis < CompiledAs(input).axes.size(); ++axis) {
      const std::optional<std::int64_t> stride = CompiledAs(input).axes[axis].stride;
      if (stride && tensor.sizes()[axis] > 1 && tensor.strides()[axis] != *stride) return false;
    }
    return true;
  }

  [[nodiscard]] at::Tensor LayOut(std::size_t input, const at::Tensor& packed) const {
    if (HasCompiledStrides(input, packed)) return packed;
    at::Tensor moved =
        packed.dim() == 4 ? packed.contiguous(at::MemoryFormat::ChannelsLast) : packed;
    if (HasCompiledStrides(input, moved)) return moved;
    throw HandlerError(LANEWAY_FAILED, Cat("input '", ports_[input].name,
                                           "' was exported neither contiguous nor channels-last"));
  }

  std::vector<Port> ports_;
  PackageSource source_;
  std::unique_ptr<Loader> loader_;
  PackageValues arguments_;
  PackageValues results_;
  std::vector<std::size_t> order_;  // Each declared input's place in the package.
  PackageSizes sizes_;
};

}  // namespace

std::unique_ptr<Program> OpenPackage(const Settings& settings, at::Device device,
                                     const std::string& name, const PackageSource& source) {
  return std::make_unique<Package>(settings, device, name, source);
}

}  // namespace laneway::pytorch

// The torch handler: serves a PyTorch model's file as it is. docs/pytorch.md is the guide.
#include <ATen/Context.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "gpu/handlers/torch/devices.h"
#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/plan.h"
#include "gpu/handlers/torch/tf32.h"
#include "laneway/handler.hpp"

namespace laneway::pytorch {
namespace {

Dims DimsOf(const TensorView& tensor) {
  if (tensor.absent()) return {};
  return {tensor.shape().dims, tensor.shape().dims + tensor.shape().rank};
}

Shapes InputShapes(const Batch& batch) {
  Shapes shapes;
  for (std::size_t i = 0; i < batch.input_count(); ++i) shapes.push_back(DimsOf(batch.input(i)));
  return shapes;
}

at::Device OpenDevice(const Setup& setup, const Settings& settings) {
  if (!setup.on_gpu()) return at::kCPU;
  if (!settings.tf32) DisableTf32InRecurrentLayers();
  return Explained([&] { return OpenCuda(setup.args.device_index); });
}

// Whether a finite number of the first type can be too large for the second.
bool MayOverflow(at::ScalarType from, at::ScalarType to) {
  return from != to && c10::isFloatingType(from) && from != at::kHalf && to != at::kDouble &&
         (from != at::kBFloat16 || to == at::kHalf);
}

// A graph would repeat for ever the numbers that the CPU drew during its capture.
at::Tensor CpuGeneratorState() {
  at::Generator generator = at::globalContext().defaultGenerator(at::kCPU);
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

bool IsVaryingInputSize(std::int64_t size, const std::vector<Port>& ports, const Shapes& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (std::size_t axis = 0; axis < inputs[i].size(); ++axis) {
      if (ports[i].shape[axis] == LANEWAY_ANY_SIZE && inputs[i][axis] == size) return true;
    }
  }
  return false;
}

// Applies OUTPUT.bound.
void CheckBound(const Settings& settings, const Port& port, const Dims& shape,
                const Shapes& inputs) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (port.shape[axis] != LANEWAY_ANY_SIZE || shape[axis] <= port.bound ||
        IsVaryingInputSize(shape[axis], settings.inputs, inputs)) {
      continue;
    }
    throw HandlerError(LANEWAY_TOO_LARGE,
                       Cat("output '", port.name, "' is ", FormatDims(shape), ", and options.",
                           port.name, ".bound is ", port.bound));
  }
}

class TorchHandler final : public Handler {
 public:
  explicit TorchHandler(Setup& setup)
      : settings_(setup),
        network_(settings_, OpenDevice(setup, settings_)),
        plan_(network_, setup) {
    for (const Port& port : settings_.inputs) {
      const std::size_t i = out_of_range_.size();
      setup.model.Input(setup.args.inputs[i], network_.program().IsOptional(i));
      out_of_range_.push_back(setup.model.AddRefusal(
          LANEWAY_INVALID,
          Cat("input '", port.name, "' has a value outside 0 to ", port.below - 1)));
    }
    for (const Port& port : settings_.outputs) {
      setup.model.Output(setup.args.outputs[overflows_.size()]);
      overflows_.push_back(setup.model.AddRefusal(
          LANEWAY_FAILED, Cat("output '", port.name, "' has a value too large for its declared ",
                              "type, ", TorchType(port.type), ": declare a wider one")));
    }
    if (setup.on_gpu()) Explained(FinishCudaLoad);
  }

  [[nodiscard]] std::unique_ptr<LaneState> Instantiate(const LanewayLane& lane) const override {
    return Explained([&] {
      return lane.device == LANEWAY_CUDA ? MakeCudaLane(lane, network_.device())
                                         : MakeCpuLane(lane);
    });
  }

  void Bounds(const Batch& batch) const override {
    const Shapes shapes = InputShapes(batch);
    plan_.Admit(shapes);
    for (std::size_t i = 0; i < batch.output_count(); ++i) {
      batch.SetBound(i, ShapeOf(plan_.UnpaddedShape(i, shapes)));
    }
  }

  void Enqueue(const Batch& batch) const override {
    Explained([&] { batch.state<TorchLane>().Run([&] { Compute(batch, /*replayed=*/false); }); });
  }

  [[nodiscard]] void* Capture(const Batch& batch) const override {
    const auto rehearse = [&] {
      Tensors zeros = InputsOf(batch);
      for (at::Tensor& input : zeros) input = input.new_zeros(input.sizes());
      (void)network_.Run(zeros, batch.lane().stream);
    };
    const auto compute = [&] {
      const at::Tensor before = CpuGeneratorState();
      Compute(batch, /*replayed=*/true);
      if (!before.equal(CpuGeneratorState())) Refuse("the model draws random numbers");
    };
    return Explained([&] { return batch.state<TorchLane>().Capture(rehearse, compute); });
  }

 private:
  [[nodiscard]] at::Tensor Wrap(void* data, at::IntArrayRef shape, LanewayType type) const {
    return at::for_blob(data, shape)
        .options(at::TensorOptions(network_.device()).dtype(TorchType(type)))
        .target_device(network_.device())
        .make_tensor();
  }

  [[nodiscard]] Tensors InputsOf(const Batch& batch) const {
    Tensors inputs;
    for (std::size_t i = 0; i < batch.input_count(); ++i) {
      const TensorView input = batch.input(i);
      const Dims shape = input.type() == LANEWAY_BYTES
                             ? Dims{static_cast<std::int64_t>(input.bytes())}
                             : DimsOf(input);
      inputs.push_back(input.absent() ? at::Tensor() : Wrap(input.data(), shape, input.type()));
    }
    return inputs;
  }

  // On the device, with no wait, so that a graph can do it too.
  void RefuseIfAny(const Batch& batch, const at::Tensor& faults, std::int32_t refusal) const {
    Wrap(batch.refused(), {}, LANEWAY_INT32).masked_fill_(faults.any(), refusal);
  }

  // Refuses indices beyond their range, and moves them into it, since the work goes on and one
  // would fault a GPU.
  void Confine(const Batch& batch, Tensors& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = settings_.inputs[i];
      if (port.below == 0 || !inputs[i].defined()) continue;
      const at::Tensor given = std::exchange(inputs[i], inputs[i].clamp(0, port.below - 1));
      RefuseIfAny(batch, given.ne(inputs[i]), out_of_range_[i]);
    }
  }

  void Compute(const Batch& batch, bool replayed) const {
    const c10::InferenceMode inference;
    Tensors inputs = InputsOf(batch);
    Confine(batch, inputs);
    const Tensors results = network_.Run(inputs, batch.lane().stream);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined()) Deliver(batch, i, results[i], replayed);
    }
  }

  void Deliver(const Batch& batch, std::size_t output, const at::Tensor& result,
               bool replayed) const {
    const Port& port = settings_.outputs[output];
    const Dims shape = port.type == LANEWAY_BYTES
                           ? ShapeForList(port, std::ssize(UnpackText(result)))
                           : result.sizes().vec();
    if (port.bound != 0) CheckBound(settings_, port, shape, InputShapes(batch));
    const auto foreseen = [](std::int64_t size, std::int64_t cut) {
      return cut == size || cut == kUncut;
    };
    if (replayed && !std::ranges::equal(shape, DimsOf(batch.output(output)), foreseen)) {
      Refuse("the shape of output '", port.name, "' cannot be foreseen");
    }
    at::Tensor to =
        Wrap(batch.PlaceOutput(output, ShapeOf(shape), result.nbytes()), result.sizes(), port.type);
    // copy_ would be a copy-engine node, which a graph is slower to reach than one more kernel.
    if (replayed && to.is_floating_point() && to.dtype() == result.dtype() && result.is_cuda()) {
      at::mul_out(to, result, at::scalar_tensor(1));
    } else {
      to.copy_(result);
    }
    if (MayOverflow(result.scalar_type(), to.scalar_type())) {
      RefuseIfAny(batch, to.isinf().ne(result.to(to.device()).isinf()), overflows_[output]);
    }
  }

  Settings settings_;
  Network network_;
  Plan plan_;
  // Values for Batch::refused, by input and by output.
  std::vector<std::int32_t> out_of_range_;
  std::vector<std::int32_t> overflows_;
};

}  // namespace
}  // namespace laneway::pytorch

LANEWAY_HANDLER(laneway::pytorch::TorchHandler)

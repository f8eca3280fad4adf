// The torch handler: serves a PyTorch model's file as it is. docs/pytorch.md is the guide.
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "gpu/handlers/torch/devices.h"
#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/plan.h"
#include "laneway/handler.hpp"

namespace laneway::pytorch {
namespace {

Dims DimsOf(const TensorView& tensor) {
  return {tensor.shape().dims, tensor.shape().dims + tensor.shape().rank};
}

LanewayShape ShapeOf(at::IntArrayRef dims) {
  LanewayShape shape{.rank = static_cast<std::int64_t>(dims.size())};
  std::ranges::copy(dims, shape.dims);
  return shape;
}

class TorchHandler final : public Handler {
 public:
  explicit TorchHandler(Setup& setup)
      : settings_(setup),
        network_(settings_, setup.on_gpu()
                                ? Explained([&] { return OpenCuda(setup.args.device_index); })
                                : at::Device(at::kCPU)),
        plan_(network_, setup) {
    for (std::size_t i = 0; i < setup.args.input_count; ++i)
      setup.model.Input(setup.args.inputs[i]);
    for (std::size_t i = 0; i < setup.args.output_count; ++i) {
      setup.model.Output(setup.args.outputs[i]);
    }
    std::string ranges;
    for (const Port& port : settings_.inputs) {
      if (port.below == 0) continue;
      ranges += Text(ranges.empty() ? "" : ", or ", "input '", port.name,
                     "' has a value outside 0 to ", port.below - 1);
    }
    setup.model.Refusal(ranges);
    if (setup.on_gpu()) Explained(FinishCudaLoad);
  }

  [[nodiscard]] std::unique_ptr<LaneState> Instantiate(const LanewayLane& lane) const override {
    return Explained([&] {
      return lane.device == LANEWAY_CUDA ? MakeCudaLane(lane, network_.device())
                                         : MakeCpuLane(lane);
    });
  }

  void Bounds(const Batch& batch) const override {
    Shapes shapes;
    for (std::size_t i = 0; i < batch.input_count(); ++i) shapes.push_back(DimsOf(batch.input(i)));
    plan_.Admit(shapes);
    for (std::size_t i = 0; i < batch.output_count(); ++i) {
      batch.SetBound(i, ShapeOf(plan_.rules().Bound(i, shapes)));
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
    return Explained([&] {
      return batch.state<TorchLane>().Capture(rehearse, [&] { Compute(batch, /*replayed=*/true); });
    });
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
      inputs.push_back(Wrap(input.data(), DimsOf(input), input.type()));
    }
    return inputs;
  }

  // Refuses indices beyond their range, and moves them into it, since the work goes on and one
  // would fault a GPU.
  void Confine(const Batch& batch, Tensors& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = settings_.inputs[i];
      if (port.below == 0) continue;
      const at::Tensor given = std::exchange(inputs[i], inputs[i].clamp(0, port.below - 1));
      Wrap(batch.refused(), {}, LANEWAY_INT32).masked_fill_(given.ne(inputs[i]).any(), 1);
    }
  }

  void Compute(const Batch& batch, bool replayed) const {
    const c10::InferenceMode inference;
    Tensors inputs = InputsOf(batch);
    Confine(batch, inputs);
    const Tensors results = network_.Run(inputs, batch.lane().stream);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const TensorView output = batch.output(i);
      const Dims bound = DimsOf(output);
      const Dims shape = results[i].sizes().vec();
      const std::string& name = settings_.outputs[i].name;
      if (!std::ranges::equal(shape, bound, std::less_equal())) {
        throw HandlerError(LANEWAY_TOO_LARGE,
                           Text("output '", name, "' is ", FormatDims(shape), ", beyond the ",
                                FormatDims(bound), " foreseen: set options.", name, ".bound"));
      }
      if (shape != bound) {
        if (replayed) Refuse("the shape of output '", name, "' cannot be foreseen");
        output.actual()->shape = ShapeOf(shape);
      }
      at::Tensor to = Wrap(output.data(), shape, output.type());
      // copy_ would be a copy-engine node, which a graph is slower to reach than one more kernel.
      if (replayed && to.is_floating_point() && to.dtype() == results[i].dtype()) {
        at::mul_out(to, results[i], at::scalar_tensor(1));
      } else {
        to.copy_(results[i]);
      }
    }
  }

  Settings settings_;
  Network network_;
  Plan plan_;
};

}  // namespace
}  // namespace laneway::pytorch

LANEWAY_HANDLER(laneway::pytorch::TorchHandler)

// A handler around Thrust and CUB: it sorts its input, and also gives the distinct values, whose
// count depends on the data. Nothing in it waits for the GPU.
#include <thrust/sort.h>

#include <cub/device/device_select.cuh>
#include <laneway/thrust.cuh>

class Sort : public laneway::Handler {
 public:
  explicit Sort(laneway::Setup& setup) {
    setup.RequireDevice(LANEWAY_CUDA);
    setup.model.Input("values", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
    // Without a Bounds of its own, each output is at most as long as the first input.
    setup.model.Output("sorted", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
    setup.model.Output("unique", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
  }

  void Enqueue(const laneway::Batch& batch) const override {
    const laneway::TensorView values = batch.input(0);
    const laneway::TensorView unique = batch.output(1);
    const int64_t count = values.count();
    if (count == 0) return;

    cudaStream_t stream = laneway::StreamOf(batch.lane());
    int* sorted = batch.output(0).data<int>();
    laneway::CheckCuda(
        cudaMemcpyAsync(sorted, values.data(), values.bytes(), cudaMemcpyDeviceToDevice, stream),
        "copy");
    thrust::sort(laneway::ThrustPolicy(batch.lane()), sorted, sorted + count);

    // CUB writes its count straight into the length that the reply will have.
    int64_t* length = &unique.actual()->shape.dims[0];
    size_t scratch_bytes = 0;
    const auto select = [&](void* scratch) {
      laneway::CheckCuda(cub::DeviceSelect::Unique(scratch, scratch_bytes, sorted,
                                                   unique.data<int>(), length, count, stream),
                         "unique");
    };
    select(nullptr);  // Only sets scratch_bytes.
    select(laneway::MakeScratch(batch.lane(), scratch_bytes).get());
  }
};

LANEWAY_HANDLER(Sort)

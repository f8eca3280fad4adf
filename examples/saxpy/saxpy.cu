// A handler around one kernel: z = a * x + y, for rows of 256.
#include <laneway/cuda.hpp>
#include <laneway/tiles.cuh>

__global__ void SaxpyKernel(laneway::Tiles tiles, float a, const float* x, const float* y, float* z,
                            int64_t n) {
  laneway::ForEachTile(tiles, [&](int64_t tile) {  // `tile` stands where blockIdx.x stood.
    const int64_t i = tile * blockDim.x + threadIdx.x;
    if (i < n) z[i] = a * x[i] + y[i];
  });
}

class Saxpy : public laneway::Handler {
 public:
  explicit Saxpy(laneway::Setup& setup) : a_(setup.options.Float("a", 1)) {
    setup.RequireDevice(LANEWAY_CUDA);
    setup.model.Input("x", LANEWAY_FP32, {LANEWAY_ANY_SIZE, 256});
    setup.model.Input("y", LANEWAY_FP32, {LANEWAY_ANY_SIZE, 256});
    setup.model.Output("z", LANEWAY_FP32, {LANEWAY_ANY_SIZE, 256});
    setup.model.RowsIndependent();  // Messages may be joined into batches.
    setup.model.Capturable();       // A CUDA graph may be replayed in Enqueue's place.
  }

  void Enqueue(const laneway::Batch& batch) const override {
    const laneway::TensorView x = batch.input(0), y = batch.input(1), z = batch.output(0);
    const laneway::Tiles tiles(batch.lane(), (z.count() + 1023) / 1024);
    SaxpyKernel<<<tiles.blocks(), 1024, 0, laneway::StreamOf(batch.lane())>>>(
        tiles, a_, x.data<float>(), y.data<float>(), z.data<float>(), z.count());
    laneway::CheckLaunch("saxpy");
  }

 private:
  float a_;
};

LANEWAY_HANDLER(Saxpy)

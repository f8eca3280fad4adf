// A handler whose batches of 2 to 4 rows queue a long wait, and then make a call that stalls the
// driver. A batch of one row with the same x ends that wait. y is 1 if it was ended, and 0 if it
// gave up.
#include "laneway/cuda.hpp"
#include "laneway/gate.cuh"

namespace {

__device__ int released;

__global__ void Release(const int* x) { atomicExch(&released, *x); }

__global__ void AwaitRelease(const int* x, int* y) {
  constexpr unsigned long long kLimitNs = 2'000'000'000;
  const unsigned long long began = laneway::DeviceNanoseconds();
  while (*y == 0 && laneway::DeviceNanoseconds() - began < kLimitNs) {
    *y = atomicAdd(&released, 0) == *x ? 1 : 0;
  }
}

template <int>
__global__ void Unused() {}

class Stalling : public laneway::Handler {
 public:
  explicit Stalling(laneway::Setup& setup) {
    setup.model.Input("x", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
    setup.model.Output("y", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
  }

  void Enqueue(const laneway::Batch& batch) const override {
    cudaStream_t stream = laneway::StreamOf(batch.lane());
    const laneway::TensorView x = batch.input(0);
    if (x.count() == 1) Release<<<1, 1, 0, stream>>>(x.data<int>());
    void* memory = nullptr;
    if (x.count() == 4) laneway::CheckCuda(cudaMalloc(&memory, 16 << 20), "allocating");
    AwaitRelease<<<1, 1, 0, stream>>>(x.data<int>(), batch.output(0).data<int>());
    if (x.count() == 2) Unused<0><<<1, 1, 0, stream>>>();
    if (x.count() == 3) {
      cudaFuncAttributes attributes{};
      laneway::CheckCuda(cudaFuncGetAttributes(&attributes, Unused<1>), "loading");
    }
    if (x.count() == 4) laneway::CheckCuda(cudaFree(memory), "freeing");
    laneway::CheckLaunch("stalling");
  }
};

}  // namespace

LANEWAY_HANDLER(Stalling)

#include "request.h"

#include <algorithm>
#include <cmath>

namespace {

constexpr int kWidth = 512;
constexpr int kLayers = 3;
constexpr int kLayerWeights = kWidth * kWidth;
constexpr int kThreadsPerRow = 16;
constexpr int kLayerThreads = 256;

__global__ void TanhLayer(const float4* __restrict__ weights, const float4* __restrict__ x,
                          float* __restrict__ y) {
  const unsigned thread = (blockIdx.x * blockDim.x) + threadIdx.x;
  const unsigned row = thread / kThreadsPerRow;
  const unsigned part = thread % kThreadsPerRow;
  float sum = 0;
#pragma unroll
  for (int start = 0; start < kWidth / 4; start += kThreadsPerRow) {
    const float4 w = weights[(row * (kWidth / 4)) + start + part];
    const float4 v = x[start + part];
    sum += (w.x * v.x) + (w.y * v.y) + (w.z * v.z) + (w.w * v.w);
  }
  for (int other = 1; other < kThreadsPerRow; other *= 2) sum += __shfl_xor_sync(~0U, sum, other);
  if (part == 0) y[row] = tanhf(sum);
}

std::vector<float> NoiseVector(std::size_t first, std::size_t count, float scale) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = scale * Noise(first + i);
  return values;
}

std::vector<float> LayersOnCpu(const std::vector<float>& weights, std::vector<float> x) {
  const float* weight = weights.data();
  for (int layer = 0; layer < kLayers; ++layer) {
    std::vector<float> y(kWidth);
    for (float& output : y) {
      double sum = 0;
      for (const double input : x) sum += *weight++ * input;
      output = static_cast<float>(std::tanh(sum));
    }
    x = y;
  }
  return x;
}

}  // namespace

Request::Request(cudaStream_t stream)
    : stream_(stream),
      weights_(DeviceMemory<float>(kLayers * kLayerWeights)),
      activations_(DeviceMemory<float>((kLayers + 1) * kWidth)),
      input_(PinnedMemory<float>(kWidth)),
      output_(PinnedMemory<float>(kWidth)),
      graph_(nullptr, cudaGraphExecDestroy) {
  const std::vector<float> weights = NoiseVector(0, kLayers * kLayerWeights, 0.2F);
  Check(cudaMemcpyAsync(weights_.get(), weights.data(), weights.size() * sizeof(float),
                        cudaMemcpyHostToDevice, stream_),
        "uploading weights");
  Check(cudaStreamSynchronize(stream_), "uploading weights");
  for (std::size_t i = 0; i < 4; ++i) {
    const std::vector<float> input = NoiseVector(weights.size() + (i * kWidth), kWidth, 2);
    samples_.push_back({input, LayersOnCpu(weights, input)});
  }
  Capture();
  Run();
}

void Request::Capture() {
  constexpr std::size_t kBytes = kWidth * sizeof(float);
  Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "beginning capture");
  float* x = activations_.get();
  Check(cudaMemcpyAsync(x, input_.get(), kBytes, cudaMemcpyHostToDevice, stream_), "copying in");
  for (int layer = 0; layer < kLayers; ++layer, x += kWidth) {
    TanhLayer<<<kWidth * kThreadsPerRow / kLayerThreads, kLayerThreads, 0, stream_>>>(
        reinterpret_cast<float4*>(weights_.get() + (layer * kLayerWeights)),
        reinterpret_cast<float4*>(x), x + kWidth);
    Check(cudaGetLastError(), "launching a layer");
  }
  Check(cudaMemcpyAsync(output_.get(), x, kBytes, cudaMemcpyDeviceToHost, stream_), "copying out");
  cudaGraph_t captured = nullptr;
  Check(cudaStreamEndCapture(stream_, &captured), "ending capture");
  cudaGraphExec_t executable = nullptr;
  const cudaError_t result = cudaGraphInstantiateWithFlags(&executable, captured, 0);
  graph_.reset(executable);
  Check(cudaGraphDestroy(captured), "destroying the graph");
  Check(result, "instantiating the graph");
}

std::chrono::nanoseconds Request::Run() {
  const Sample& sample = samples_[runs_++ % samples_.size()];
  std::copy(sample.input.begin(), sample.input.end(), input_.get());

  const auto start = std::chrono::steady_clock::now();
  Check(cudaGraphLaunch(graph_.get(), stream_), "launching a request");
  Check(cudaStreamSynchronize(stream_), "waiting for a request");
  const auto elapsed = std::chrono::steady_clock::now() - start;

  const auto near = [](float a, float b) { return std::abs(a - b) < 1e-4F; };
  if (!std::equal(sample.expected.begin(), sample.expected.end(), output_.get(), near)) {
    throw std::runtime_error("a request gave a wrong result");
  }
  return elapsed;
}

// The cheap work: a copy in, three 512 x 512 tanh layers and a copy out, as one CUDA graph.
#pragma once

#include <chrono>
#include <vector>

#include "support.h"

class Request {
 public:
  // Captures the graph on `stream`, and runs it once.
  explicit Request(cudaStream_t stream);

  // Runs the next of a few inputs, and gives the time from launch to result. Throws if the result
  // is not the CPU's.
  std::chrono::nanoseconds Run();

 private:
  struct Sample {
    std::vector<float> input;
    std::vector<float> expected;
  };

  void Capture();

  cudaStream_t stream_;
  Owned<float> weights_;
  Owned<float> activations_;  // The input, then each layer's output.
  Owned<float> input_;
  Owned<float> output_;
  std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> graph_;
  std::vector<Sample> samples_;
  std::size_t runs_ = 0;
};

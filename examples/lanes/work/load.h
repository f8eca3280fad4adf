// The heavy work: jobs of a fixed size, each some tens of milliseconds on an H100.
#pragma once

#include <memory>

#include "support.h"

class Load {
 public:
  explicit Load(cudaStream_t stream) : stream_(stream) {}
  virtual ~Load() = default;

  // Puts one job on the stream.
  virtual void Enqueue() = 0;
  // Throws unless a sample of the last job's results is the CPU's. Then spoils them, so that only
  // another job can pass again.
  virtual void Verify() = 0;

  void Wait() const { Check(cudaStreamSynchronize(stream_), "waiting for a job"); }
  void Run() {
    Enqueue();
    Wait();
  }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

 private:
  cudaStream_t stream_;
};

// An ordinary compute-bound kernel, whose blocks each hold their SM for milliseconds.
std::unique_ptr<Load> MakeLongBlocks(cudaStream_t stream);

// The same arithmetic in short tiles, under a grid limit unless that is 0.
std::unique_ptr<Load> MakeTiles(cudaStream_t stream, int grid_limit);

// Half-precision 8192 x 8192 x 8192 products through cuBLAS, which is told how many SMs to plan for
// unless `sm_target` is 0.
std::unique_ptr<Load> MakeProducts(cudaStream_t stream, int sm_target = 0);

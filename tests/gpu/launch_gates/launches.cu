// A plain CUDA program that launches in the way that its argument names, and checks its results. It
// prints a line for each step, until its second argument's count of them.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

namespace {

constexpr int kKernelsInStep = 64;
constexpr int kBlocks = 32;

__global__ void Add(unsigned long long* sum, unsigned long long amount) {
  constexpr long long kCycles = 100'000;
  for (const long long start = clock64(); clock64() - start < kCycles;) continue;
  atomicAdd(sum, amount);
}

void Check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(result));
  std::_Exit(1);
}

class Launcher {
 public:
  Launcher() {
    Check(cudaMalloc(&sum_, sizeof *sum_));
    Check(cudaMemset(sum_, 0, sizeof *sum_));
    Check(cudaStreamCreate(&stream_));
  }

  void OnDefaultStream() { Repeat(nullptr); }
  void OnOwnStream() { Repeat(stream_); }
  void Cooperatively() {
    void* arguments[] = {static_cast<void*>(&sum_), &amount_};
    for (int i = 0; i < kKernelsInStep; ++i) {
      Check(cudaLaunchCooperativeKernel(Add, kBlocks, 1, arguments, 0, stream_));
    }
  }
  void WithAttributes() {
    const cudaLaunchConfig_t config{.gridDim = kBlocks, .blockDim = 1, .stream = stream_};
    for (int i = 0; i < kKernelsInStep; ++i) Check(cudaLaunchKernelEx(&config, Add, sum_, amount_));
  }

  // Each step's graph updates the first one's executable, and must be left as it was captured.
  void AsGraph() {
    cudaGraph_t graph = Capture();
    cudaGraphExecUpdateResultInfo update{};
    Check(executable_ == nullptr ? cudaGraphInstantiate(&executable_, graph)
                                 : cudaGraphExecUpdate(executable_, graph, &update));
    std::size_t nodes = 0;
    Check(cudaGraphGetNodes(graph, nullptr, &nodes));
    Check(nodes == kKernelsInStep ? cudaSuccess : cudaErrorInvalidValue);
    Check(cudaGraphDestroy(graph));
    Check(cudaGraphLaunch(executable_, stream_));
  }

  // Each step's graph replaces the one child of the first step's.
  void AsChildGraph() {
    cudaGraph_t graph = Capture();
    if (executable_ == nullptr) {
      cudaGraph_t parent = nullptr;
      Check(cudaGraphCreate(&parent, 0));
      Check(cudaGraphAddChildGraphNode(&child_, parent, nullptr, 0, graph));
      Check(cudaGraphInstantiate(&executable_, parent));
    } else {
      Check(cudaGraphExecChildGraphNodeSetParams(executable_, child_, graph));
    }
    Check(cudaGraphDestroy(graph));
    Check(cudaGraphLaunch(executable_, stream_));
  }

  void AfterReset() {
    Check(cudaDeviceReset());
    *this = Launcher();
    Repeat(stream_);
  }

  void FinishStep() {
    unsigned long long sum = 0;
    Check(cudaDeviceSynchronize());
    Check(cudaMemcpy(&sum, sum_, sizeof sum, cudaMemcpyDeviceToHost));
    expected_ += amount_++ * kBlocks * kKernelsInStep;
    Check(sum == expected_ ? cudaSuccess : cudaErrorAssert);
  }

 private:
  [[nodiscard]] cudaGraph_t Capture() const {
    cudaGraph_t graph = nullptr;
    Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    Repeat(stream_);
    Check(cudaStreamEndCapture(stream_, &graph));
    return graph;
  }

  void Repeat(cudaStream_t stream) const {
    for (int i = 0; i < kKernelsInStep; ++i) Add<<<kBlocks, 1, 0, stream>>>(sum_, amount_);
    Check(cudaGetLastError());
  }

  unsigned long long* sum_ = nullptr;
  unsigned long long amount_ = 1;
  unsigned long long expected_ = 0;
  cudaStream_t stream_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
  cudaGraphNode_t child_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (Launcher::*)()> ways = {
      {"default", &Launcher::OnDefaultStream},
      {"stream", &Launcher::OnOwnStream},
      {"cooperative", &Launcher::Cooperatively},
      {"attributes", &Launcher::WithAttributes},
      {"graph", &Launcher::AsGraph},
      {"reset", &Launcher::AfterReset},
      {"child graph", &Launcher::AsChildGraph}};
  if (argc != 3 || ways.count(argv[1]) == 0) return 2;
  Launcher launcher;
  for (long step = 0; step < std::strtol(argv[2], nullptr, 10); ++step) {
    std::invoke(ways.at(argv[1]), launcher);
    launcher.FinishStep();
    std::printf("%ld\n", step);
    std::fflush(stdout);
  }
  std::getchar();  // It stays among the server's gated processes until its input ends.
}

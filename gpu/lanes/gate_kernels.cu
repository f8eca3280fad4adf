// The library's kernels. They are built into a fatbin that the driver loads, so that linking the
// library needs neither nvcc nor a choice of architectures.
#include "laneway/gate.cuh"

extern "C" __global__ void LanewayPassGate(laneway::Gate* gate) {
  laneway::EndStretch(gate);
  laneway::WaitAtGate(gate);
}

// A thread for each gate.
extern "C" __global__ void LanewayReleaseGates(laneway::Gate* gates) {
  atomicAdd(&gates[threadIdx.x].releases, 1);
}

extern "C" __global__ void LanewayNoteTime(unsigned long long* time) {
  *time = laneway::DeviceNanoseconds();
}

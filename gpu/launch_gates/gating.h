// What is done about each launch and each operator, whichever call it came by.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

namespace laneway::gates {

// Where a stream waits: until the word at `address` is at least `open_from`.
struct PageWait {
  CUdeviceptr address = 0;  // 0 if there is nothing to wait for.
  std::uint32_t open_from = 0;
  std::uint32_t lane = 0;
};

// Launches of one key are taken to last equally long. 0 stands for work of unknown length.
std::uint64_t KernelKey(const void* function, std::array<unsigned, 3> grid, unsigned shared_bytes);

// Whether the calling thread's launches are gated at all.
bool IsGated();
// For the calling thread's work in `context`, which is current.
PageWait WaitIn(CUcontext context);

void BeforeLaunch(CUcontext context, CUstream stream, std::uint64_t key);
void AfterLaunch();

// The SMs that the calling thread's work is confined to; 0 if it has the whole device.
int FencedSms();

// For a program that has asked its framework for the same results in every run.
void KeepOperatorsWholeWhile(bool (*condition)());
// No operator is cut during a capture: its pieces' shapes may not have been warmed up.
void CountCapture(int change);
void ForgetContext(CUcontext context);

}  // namespace laneway::gates

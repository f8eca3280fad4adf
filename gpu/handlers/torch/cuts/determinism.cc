// Pieces follow from timings, so a program that wants the same results in every run gets none.
#include <ATen/Context.h>

#include "gpu/launch_gates/launch_gates.h"

bool laneway::LanewayTorchIsDeterministic() {
  return at::globalContext().deterministicAlgorithms() || at::globalContext().deterministicCuDNN();
}

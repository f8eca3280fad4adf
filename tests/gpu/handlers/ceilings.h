// What the first GPU can do at best, measured with kernels that do nothing else.
#pragma once

namespace laneway::test {

struct Ceilings {
  double fmas_per_second;  // FP32. One takes one issue slot of one lane.
  double read_bytes_per_second;
};

Ceilings MeasureCeilings();

}  // namespace laneway::test

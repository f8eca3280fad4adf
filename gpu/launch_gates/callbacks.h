// Hears of the driver's calls from CUPTI, which also sees those that cuBLAS and cuDNN make.
#pragma once

#include <string>

namespace laneway::gates {

// Subscribes on the first call. Returns why that failed, or an empty string.
const std::string& Subscribe();

// Each launch that is heard of costs its thread about a microsecond.
void HearOfLaunches(bool on);
// Begins to hear of the calls that can stall every stream, which stall_calls.cc lists.
void HearOfStalls();

}  // namespace laneway::gates

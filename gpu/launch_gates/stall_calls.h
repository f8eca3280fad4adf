// Which driver calls can stall every stream, as stalls.h describes.
#pragma once

#include <cupti.h>

#include <vector>

namespace laneway::gates {

std::vector<CUpti_CallbackId> CallsThatMayStall();

// For the entry to any call, and for its exit.
void OnPossibleStall(CUpti_CallbackId id, const CUpti_CallbackData& call);

}  // namespace laneway::gates

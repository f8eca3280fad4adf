// Reads what CUPTI reports of a driver call.
#pragma once

#include <cupti.h>

#define LANEWAY_ID(function) CUPTI_DRIVER_TRACE_CBID_##function

namespace laneway::gates {

template <typename Arguments>
const Arguments& ArgumentsOf(const CUpti_CallbackData& call) {
  return *static_cast<const Arguments*>(call.functionParams);
}

inline CUresult ResultOf(const CUpti_CallbackData& call) {
  return *static_cast<const CUresult*>(call.functionReturnValue);
}

}  // namespace laneway::gates

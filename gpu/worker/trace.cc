#include "gpu/worker/trace.h"

#ifdef LANEWAY_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace laneway {

#ifdef LANEWAY_NVTX

namespace {

nvtxDomainHandle_t TraceDomain() {
  static nvtxDomainRegistration* const domain = nvtxDomainCreateA("laneway");
  return domain;
}

}  // namespace

void MessageRanges::Begin(const std::string& label, std::uint64_t first, std::uint32_t messages) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = label.c_str();
  range.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  for (std::uint32_t i = 0; i < messages; ++i) {
    range.payload.ullValue = first + i;
    open_.push_back(nvtxDomainRangeStartEx(TraceDomain(), &range));
  }
}

void MessageRanges::End() {
  for (const nvtxRangeId_t range : open_) nvtxDomainRangeEnd(TraceDomain(), range);
  open_.clear();
}

#else  // NVTX comes with the CUDA Toolkit.

void MessageRanges::Begin(const std::string& /*label*/, std::uint64_t /*first*/,
                          std::uint32_t /*messages*/) {}
void MessageRanges::End() {}

#endif

}  // namespace laneway

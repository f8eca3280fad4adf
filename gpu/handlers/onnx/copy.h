// Copying on the device with a kernel. A graph is slower to reach a copy engine, which may also be
// busy with another lane's large message.
#pragma once

#include <cstddef>

#include "laneway/handler.h"

namespace laneway::onnx {

// Enqueues the copy on the lane's stream, and throws if it cannot.
void CopyOnLane(const LanewayLane& lane, void* to, const void* from, std::size_t bytes);

}  // namespace laneway::onnx

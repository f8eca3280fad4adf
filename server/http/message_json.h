// Writes the protocol's messages as Triton's HTTP port does. Protobuf's own JSON would differ,
// since it quotes integers of 64 bits.
#pragma once

#include <google/protobuf/message.h>

#include "server/http/json_writer.h"

namespace laneway::http {

void WriteMessage(const google::protobuf::Message& message, JsonWriter& json);

}  // namespace laneway::http

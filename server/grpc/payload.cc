#include "server/grpc/payload.h"

#include <google/protobuf/message.h>

#include "core/base/text.h"
#include "server/grpc/field_limit.h"

namespace laneway {

absl::Status ParseControl(const Payload& payload, google::protobuf::Message& request) {
  LANEWAY_ASSIGN_OR_RETURN(const std::string flat, ControlBytes(payload));
  LANEWAY_RETURN_IF_ERROR(CheckFieldCount(flat, *request.GetDescriptor()));
  if (request.ParseFromString(flat)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("the request is not a well-formed ", request.GetTypeName()));
}

}  // namespace laneway

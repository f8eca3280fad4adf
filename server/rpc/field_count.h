// Protobuf makes an object of a hundred bytes or more for a field that took two on the wire, so a
// request's fields are counted before it is parsed.
#pragma once

#include <absl/status/status.h>

#include <string_view>

namespace google::protobuf {
class Descriptor;
}

namespace laneway {

// Three times what a request with the most tensors needs.
inline constexpr int kMostFields = 2048;

// RESOURCE_EXHAUSTED if a message of this type has more fields, at all depths together. Sixteen
// bytes of packed numbers count as one. INVALID_ARGUMENT if they cannot be counted.
absl::Status CheckFieldCount(std::string_view wire, const google::protobuf::Descriptor& type);

}  // namespace laneway

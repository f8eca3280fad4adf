#include "server/protocol/parameters.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

// A refusal names the first of these that is set.
constexpr std::array<std::string_view, 4> kUnsupported = {"sequence_id", "sequence_start",
                                                          "sequence_end", "classification"};

// Clients send a zero, a false or an empty string to mean "none".
bool IsSet(const inference::InferParameter& value) {
  return value.bool_param() || value.int64_param() != 0 || value.uint64_param() != 0 ||
         value.double_param() != 0 || !value.string_param().empty();
}

void Collect(const Parameters& parameters, std::initializer_list<std::string_view> used,
             bool of_tensor, Request& request) {
  for (const auto& [name, sent] : parameters) {
    if (std::ranges::count(kUnsupported, name) != 0 || std::ranges::count(used, name) != 0)
      continue;
    auto& value = request.parameters.emplace_back(Parameter{name, {}, of_tensor}).value;
    if (sent.has_bool_param()) value = sent.bool_param();
    if (sent.has_int64_param()) value = sent.int64_param();
    if (sent.has_uint64_param()) value = sent.uint64_param();
    if (sent.has_double_param()) value = sent.double_param();
    if (sent.has_string_param()) value = sent.string_param();
  }
}

absl::Status RefuseUnsupported(const Parameters& parameters) {
  for (const std::string_view unsupported : kUnsupported) {
    for (const auto& [name, value] : parameters) {
      if (name != unsupported || !IsSet(value)) continue;
      return absl::UnimplementedError(Cat("the parameter ", name, " is not supported"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::uint64_t> CountParameter(const Parameters& parameters, const std::string& key) {
  const auto found = parameters.find(key);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return absl::InvalidArgumentError(
      Cat("the parameter ", key, " must be an integer, and not negative"));
}

absl::Status DecodeScheduling(const Parameters& parameters, Request& request) {
  if (parameters.empty()) return absl::OkStatus();
  LANEWAY_RETURN_IF_ERROR(RefuseUnsupported(parameters));
  LANEWAY_ASSIGN_OR_RETURN(request.priority, CountParameter(parameters, "priority"));
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t timeout_us, CountParameter(parameters, "timeout"));
  // One too long to count in nanoseconds is longer than any lane's.
  if (timeout_us != 0 && timeout_us < Duration::max().count() / 1000) {
    request.timeout = std::chrono::microseconds(timeout_us);
  }
  return absl::OkStatus();
}

absl::Status DecodeTensorParameters(const Parameters& parameters,
                                    std::optional<RegionReference>& shared) {
  for (const auto& [key, value] : parameters) {
    const bool none = value.has_string_param() && value.string_param().empty();
    if (key == "shared_memory_region" && !none) shared = {value.string_param()};
  }
  LANEWAY_RETURN_IF_ERROR(RefuseUnsupported(parameters));
  if (!shared) return absl::OkStatus();
  const std::string size_key = "shared_memory_byte_size";
  if (!parameters.contains(size_key)) {
    return absl::InvalidArgumentError("shared_memory_region needs " + size_key);
  }
  LANEWAY_ASSIGN_OR_RETURN(shared->bytes, CountParameter(parameters, size_key));
  LANEWAY_ASSIGN_OR_RETURN(shared->offset, CountParameter(parameters, "shared_memory_offset"));
  return absl::OkStatus();
}

absl::Status DecodeOutputParameters(const Parameters& parameters, RequestedOutput& output) {
  const std::string key = "classification";
  if (!parameters.contains(key)) return DecodeTensorParameters(parameters, output.shared);
  LANEWAY_ASSIGN_OR_RETURN(output.classes, CountParameter(parameters, key));
  Parameters others = parameters;
  others.erase(key);
  return DecodeTensorParameters(others, output.shared);
}

void CollectRequestParameters(const Parameters& parameters, Request& request) {
  constexpr const char* kWantsEnd = "triton_enable_empty_final_response";
  for (const auto& [name, value] : parameters) {
    if (name == kWantsEnd) request.wants_end = IsSet(value);
  }
  Collect(parameters, {"priority", "timeout", kWantsEnd}, /*of_tensor=*/false, request);
}

void CollectTensorParameters(const Parameters& parameters, Request& request) {
  Collect(parameters, {"shared_memory_region", "shared_memory_byte_size", "shared_memory_offset"},
          /*of_tensor=*/true, request);
}

}  // namespace laneway

// How large a request may be on either port, before and after it is inflated.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/cord.h>

#include <cstdint>
#include <string>

namespace laneway {

inline constexpr std::size_t kMaxIdBytes = 1024;
// A compressed request that holds more is inflated on its lane's decoding thread.
inline constexpr std::uint64_t kMaxInlineInflation = std::uint64_t{16} << 10U;

struct Payload {
  absl::Cord bytes;
  bool compressed = false;  // With gzip or deflate.
};

// The most that a message may take on the wire. It is well above max_message: typed contents are
// larger than raw, and a refusal that Laneway makes itself is counted and names the setting.
std::uint64_t WireLimit(std::uint64_t max_message);

// Appends what `compressed` holds to `out`, which is empty. RESOURCE_EXHAUSTED if that is over
// `most` bytes, and `out` then has the beginning.
absl::Status Inflate(const absl::Cord& compressed, std::uint64_t most, absl::Cord& out);

// RESOURCE_EXHAUSTED if any request but an inference's has over 64 KiB.
absl::Status CheckControlSize(std::uint64_t bytes);
// The bytes of such a request, which are held to that limit.
absl::StatusOr<std::string> ControlBytes(const Payload& payload);

// INVALID_ARGUMENT if a request's id is over kMaxIdBytes.
absl::Status CheckIdSize(std::size_t bytes);

}  // namespace laneway

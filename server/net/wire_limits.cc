#include "server/net/wire_limits.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {

constexpr std::uint64_t kMaxControlBytes = std::uint64_t{64} << 10U;

std::uint64_t WireLimit(std::uint64_t max_message) {
  constexpr std::uint64_t kEnvelope = std::uint64_t{4} << 20U;
  return std::min<std::uint64_t>((2 * max_message) + kEnvelope, INT_MAX);
}

absl::Status Inflate(const absl::Cord& compressed, std::uint64_t most, absl::Cord& out) {
  constexpr int kEitherHeader = MAX_WBITS + 32;
  z_stream stream{};
  int result = inflateInit2(&stream, kEitherHeader);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::array<char, 16384> block;  // NOLINT(*-member-init): zlib's to write.
  for (const absl::string_view piece : compressed.Chunks()) {
    stream.next_in = reinterpret_cast<const Bytef*>(piece.data());
    stream.avail_in = static_cast<uInt>(piece.size());
    // Z_BUF_ERROR asks for the next piece.
    result = result == Z_BUF_ERROR ? Z_OK : result;
    while (result == Z_OK || (result == Z_STREAM_END && stream.avail_in != 0)) {
      // A gzip file may be several members, one after another.
      if (result == Z_STREAM_END) inflateReset(&stream);
      stream.next_out = reinterpret_cast<Bytef*>(block.data());
      stream.avail_out = block.size();
      result = inflate(&stream, Z_NO_FLUSH);
      out.Append(absl::string_view(block.data(), block.size() - stream.avail_out));
      if (out.size() > most) {
        return absl::ResourceExhaustedError(
            Cat("the compressed request inflates to over ", FormatBytes(most)));
      }
    }
  }
  if (result == Z_STREAM_END) return absl::OkStatus();
  return absl::InvalidArgumentError("the compressed request is damaged or cut short");
}

absl::Status CheckControlSize(std::uint64_t bytes) {
  if (bytes <= kMaxControlBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the request has ", bytes,
                                          " bytes, and the limit for all but inference is ",
                                          FormatBytes(kMaxControlBytes)));
}

absl::StatusOr<std::string> ControlBytes(const Payload& payload) {
  absl::Cord bytes = payload.compressed ? absl::Cord() : payload.bytes;
  if (payload.compressed) LANEWAY_RETURN_IF_ERROR(Inflate(payload.bytes, kMaxControlBytes, bytes));
  LANEWAY_RETURN_IF_ERROR(CheckControlSize(bytes.size()));
  return std::string(bytes);
}

absl::Status CheckIdSize(std::size_t bytes) {
  if (bytes <= kMaxIdBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("the id has ", bytes, " bytes, and the limit is ", kMaxIdBytes));
}

}  // namespace laneway
